/* dlock run: reads flock(1)'s arguments, and splits into the two processes of job.h. */
#include "cli/output.h"
#include "cli/run/descendants.h"
#include "cli/run/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sysexits.h>

enum {
    FLAG_FAIR = FLAG_AFTER_TARGET,
    FLAG_PERMITS,
    FLAG_MIN_HOLD,
    FLAG_MAX_HOLD,
    FLAG_NOTE,
    FLAG_VERBOSE
};

static const struct flag flags[] = {
    {"nonblock", 'n', NULL, "fail rather than wait for a holder"},
    {"wait", 'w', "DURATION", "wait at most this long (default: no limit)"},
    {"conflict-exit-code", 'E', "N", "the status when the lock is busy (1)"},
    {"exclusive", 'x', NULL, "take an exclusive lock (the default)"},
    {"shared", 's', NULL, "take a shared lock"},
    {"permits", FLAG_PERMITS, "N", "let up to N holders in at once"},
    {"fair", FLAG_FAIR, NULL, "keep strict order of arrival across hosts"},
    {"min-hold", FLAG_MIN_HOLD, "DURATION", "keep the name taken for at least this long"},
    {"max-hold", FLAG_MAX_HOLD, "DURATION", "end the command after this long"},
    {"note", FLAG_NOTE, "TEXT", "shown by 'dlock status'"},
    {"command", 'c', "STRING", "run STRING with the shell"},
    {"close", 'o', NULL, "do not stay locked for background processes"},
    {"verbose", FLAG_VERBOSE, NULL, "say when the lock is taken or busy"},
    TARGET_FLAGS,
    /* flock's other spellings, and what it has that makes no sense here. */
    {"nb", 'n', NULL, NULL},
    {"nonblocking", 'n', NULL, NULL},
    {"timeout", 'w', "DURATION", NULL},
    {"exclusive", 'e', NULL, NULL},
    {"no-fork", 'F', NULL, NULL},
    {"unlock", 'u', NULL, NULL},
    {0}};

struct request {
    struct job job;
    char *shell_command[4];
    char program[256];
    bool nonblock, exclusive;
};

static void take_command_string(struct request *request, char *string)
{
    char *shell = getenv("SHELL");
    request->shell_command[0] = shell && *shell ? shell : "/bin/sh";
    request->shell_command[1] = "-c";
    request->shell_command[2] = string;
    request->job.command = request->shell_command;
}

static void take_flag(struct request *request, const struct arguments *arguments, int key)
{
    struct job *job = &request->job;
    switch (key) {
    case 'n':
        request->nonblock = true;
        break;
    case 'w':
        job->options.wait_ms = (int64_t)arguments_duration_ms(arguments);
        break;
    case 'E':
        job->busy_status = (int)arguments_number(arguments, 0, 255);
        break;
    case 's':
        job->options.flags |= DLOCK_SHARED;
        request->exclusive = false;
        break;
    case 'x':
    case 'e':
        job->options.flags &= ~(uint32_t)DLOCK_SHARED;
        request->exclusive = true;
        break;
    case FLAG_PERMITS:
        job->options.permits = (uint32_t)arguments_number(arguments, 1, UINT32_MAX);
        break;
    case FLAG_FAIR:
        job->options.flags |= DLOCK_FAIR;
        break;
    case FLAG_MIN_HOLD:
        job->options.min_hold_ms = arguments_duration_ms(arguments);
        break;
    case FLAG_MAX_HOLD:
        job->options.max_hold_ms = arguments_duration_ms(arguments);
        if (job->options.max_hold_ms == 0)
            usage_error(arguments, "--max-hold must be above zero; leave it out for no limit");
        break;
    case FLAG_NOTE:
        job->options.note = arguments->value;
        break;
    case 'c':
        take_command_string(request, arguments->value);
        break;
    case 'o':
        job->ignore_leftovers = true;
        break;
    case FLAG_VERBOSE:
        job->verbose = true;
        break;
    default:
        usage_error(arguments,
                    "%s is not possible: dlock stays beside the command, to end it if the lock is "
                    "lost and to unlock after it",
                    arguments->label);
    }
}

/* "-- NAME -- COMMAND" allows a name that starts with a dash. Without its second "--", it is more
 * likely that the name was forgotten. */
static void take_name(struct job *job, struct arguments *arguments)
{
    job->name = arguments->value;
    if (arguments->past_flags &&
        (arguments_next(arguments) != FLAG_OPERAND || strcmp(arguments->value, "--") != 0))
        usage_error(arguments, "name the lock before '--', as in: dlock run NAME -- COMMAND");
}

static void name_program(struct request *request)
{
    const char *program = request->job.command[0];
    size_t size = strlen(program);
    const char *string = request->shell_command[2];
    if (string) {
        string += strspn(string, WHITESPACE);
        size_t word_size = strcspn(string, WHITESPACE ";&|<>");
        if (word_size && !memchr(string, '=', word_size)) {
            program = string;
            size = word_size;
        }
    }
    snprintf(request->program, sizeof request->program, "%.*s", (int)size, program);
    request->job.program = basename(request->program);
}

static void read_arguments(struct request *request, struct arguments *arguments)
{
    struct job *job = &request->job;
    for (int key; (key = target_next_argument(&job->target, arguments)) != FLAG_END;) {
        if (key != FLAG_OPERAND) {
            take_flag(request, arguments, key);
        } else if (!job->name) {
            take_name(job, arguments);
        } else if (job->command) {
            usage_error(arguments, "-c takes the whole command as one argument: put it in quotes");
        } else {
            job->command = arguments_rest(arguments);
            break;
        }
    }
    if (!job->name || !job->command)
        usage_error(arguments,
                    "give a lock's name and a command, as in: dlock run NAME -- COMMAND");
    if (request->exclusive && job->options.permits)
        usage_error(arguments, "--exclusive and --permits contradict each other");
    if (request->nonblock)
        job->options.wait_ms = 0;
    job->options.backend = job->target.backend;
    name_program(request);
}

/* A signal that is ignored, as under nohup, stays so. */
static int open_signal_fd(void)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2};
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++) {
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&handled, passed_on[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&handled, SIGCHLD);
    sigset_t blocked = handled;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int start(struct job *job)
{
    if (!descendants_visible() || !inheritance_note(&job->inheritance)) {
        complain("cannot follow the command's processes: mount /proc for this PID namespace");
        return EX_OSERR;
    }
    struct link link;
    job->signal_fd = open_signal_fd();
    bool prepared = job->signal_fd >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    pid_t keeper = prepared ? link_fork(&link) : -1;
    if (keeper < 0) {
        complain("cannot start a process: %m");
        return EX_OSERR;
    }
    return keeper == 0 ? keeper_run(job, &link) : wrapper_run(job, &link, keeper);
}

static int run(struct arguments *arguments)
{
    struct request request = {.job = {.options = DLOCK_OPTIONS_INIT, .busy_status = 1}};
    read_arguments(&request, arguments);
    int status = start(&request.job);
    free(request.job.inheritance.fds);
    target_close(&request.job.target);
    return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a command while holding a lock",
    .usage = "[OPTION]... NAME -- COMMAND...\n       dlock run [OPTION]... NAME -c STRING",
    .flags = flags,
    .details = "The command gets DLOCK_NAME and DLOCK_TOKEN. If the lock is lost, all of its\n"
               "processes get SIGTERM, then SIGKILL, before anyone else is granted the lock.\n"
               "A DURATION is written 250ms, 10s, 1m30s or 2h; a bare number is seconds.\n\n"
               "Exits with the command's status, or: 1 the lock is busy; 64 bad usage; 69 the\n"
               "agent, back end or command is unavailable; 75 the lock was lost; 77 denied.\n\n"
               "To run a cron job on one host of many:\n"
               "  dlock run -n -E 0 --min-hold 10m report -- ./report.sh\n",
    .run = run};
