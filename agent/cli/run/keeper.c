/* The process that takes the lock, runs the command, and ends it if the lock is lost. While the
 * command runs it writes nothing, since a blocked stderr would keep it from that. */
#include "cli/output.h"
#include "cli/run/descendants.h"
#include "cli/run/job.h"
#include "dlock_private.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#define TOKEN_PREFIX "DLOCK_TOKEN="

enum {
    BRIEF_MS = 3,
    SETTLE_MS = 200, /* For a pipeline's last processes to follow the command. */
    GRACE_SLACK_MS = 20,
    GRACE_REPEATS = 3,
    GRACE_EXTRA_MS = 5000
};

/* In the environment from the start, since that must not change once there are threads. */
static char token_variable[sizeof TOKEN_PREFIX + 20] = TOKEN_PREFIX;

struct keeper {
    struct job *job;
    struct link *link;
    int wake_fd; /* Written by the library's callbacks. */
    atomic_bool answered, has_agent;
    dlock_hold *hold;
    struct child command;
    int stop_signal; /* The latest signal that asked the job to end. */
    bool wrapper_gone;
    bool leftovers_asked;
    uint64_t detach_time_ms;
};

static void wake(void *context, dlock_hold *hold, const dlock_error *outcome)
{
    struct keeper *keeper = context;
    keeper->answered = true;
    eventfd_write(keeper->wake_fd, 1);
}

static void share_socket(void *context, int fd)
{
    struct keeper *keeper = context;
    keeper->has_agent = true;
    link_send_socket(keeper->link, fd);
}

static void on_signal(struct keeper *keeper, struct notice notice)
{
    bool running = keeper->command.pid > 0 && !keeper->command.ended;
    if (running && !notice.reached_command)
        kill(keeper->command.pid, notice.number);
    if (!keeper->command.pid || (notice.number != SIGUSR1 && notice.number != SIGUSR2)) {
        keeper->stop_signal = notice.number;
        keeper->leftovers_asked = false;
    }
}

static void await_events(struct keeper *keeper, int wait_ms)
{
    struct pollfd sources[] = {
        {.fd = keeper->wake_fd, .events = POLLIN},
        {.fd = keeper->job->signal_fd, .events = POLLIN},
        {.fd = keeper->wrapper_gone ? -1 : keeper->link->fd, .events = POLLIN}};
    poll(sources, 3, wait_ms);
    if (sources[0].revents)
        eventfd_read(keeper->wake_fd, &(eventfd_t){0});
    struct signalfd_siginfo signal;
    if (sources[1].revents && read(sources[1].fd, &signal, sizeof signal) > 0 &&
        signal.ssi_signo != SIGCHLD)
        on_signal(keeper, (struct notice){.number = (int)signal.ssi_signo});
    struct notice notice;
    enum link_news news = sources[2].revents ? link_receive(keeper->link, &notice) : LINK_QUIET;
    if (news == LINK_NOTICE)
        on_signal(keeper, notice);
    else if (news == LINK_BROKEN)
        keeper->wrapper_gone = true;
}

static bool interrupted(const struct keeper *keeper)
{
    return keeper->stop_signal || keeper->wrapper_gone;
}

/* Acquiring */

static int acquire_once(struct keeper *keeper, dlock_error *error)
{
    const struct job *job = keeper->job;
    keeper->answered = false;
    int code = dlock_acquire_async(&keeper->hold, job->target.client, &job->name, 1, &job->options,
                                   wake, keeper, error);
    if (code)
        return code;
    while (!keeper->answered && !interrupted(keeper))
        await_events(keeper, -1);
    if (interrupted(keeper))
        dlock_cancel(keeper->hold);
    code = dlock_hold_wait(keeper->hold, error);
    if (code) {
        dlock_hold_free(keeper->hold);
        keeper->hold = NULL;
    }
    return code;
}

/* A try sits out a grace period, or a cron job would be skipped on every host at once. It gives up
 * on one that keeps starting again, so that runs do not pile up. */
static int acquire(struct keeper *keeper, dlock_error *error)
{
    uint64_t give_up_time_ms = 0;
    for (;;) {
        int code = acquire_once(keeper, error);
        if (code != DLOCK_UNAVAILABLE || !error->retry_after_ms || keeper->job->options.wait_ms)
            return code;
        if (!give_up_time_ms) {
            complain("waiting out a grace period: %s", error->message);
            give_up_time_ms =
                clock_ms() + (uint64_t)error->retry_after_ms * GRACE_REPEATS + GRACE_EXTRA_MS;
        }
        if (!ms_until(give_up_time_ms))
            return code;
        uint64_t retry_time_ms = clock_ms() + error->retry_after_ms + GRACE_SLACK_MS;
        while (ms_until(retry_time_ms) && !interrupted(keeper))
            await_events(keeper, ms_until(retry_time_ms));
        if (interrupted(keeper))
            return DLOCK_CANCELLED;
    }
}

static int refusal_status(const struct keeper *keeper, int code, const dlock_error *error)
{
    if (interrupted(keeper))
        return 128 + keeper->stop_signal;
    if (code != DLOCK_BUSY)
        return fail(error);
    if (keeper->job->verbose)
        complain("%s", error->message);
    return keeper->job->busy_status;
}

/* Holding */

static int command_status(const struct keeper *keeper)
{
    int wait_status = keeper->command.wait_status;
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* Returns how long the hold has left. */
static uint64_t publish_deadline(const struct keeper *keeper)
{
    struct ledger *ledger = keeper->link->ledger;
    uint64_t now_ms = clock_ms();
    uint64_t remaining_ms = ledger->overdue ? 0 : dlock_hold_remaining_ms(keeper->hold);
    if (remaining_ms) {
        ledger->patience_ms = dlock_hold_margin_ms(keeper->hold) / 2;
        ledger->deadline_ms = now_ms + remaining_ms;
    } else if (ledger->deadline_ms > now_ms) {
        ledger->deadline_ms = now_ms;
        link_send(keeper->link, (struct notice){0});
    }
    return remaining_ms;
}

static void start_command(struct keeper *keeper)
{
    const struct job *job = keeper->job;
    snprintf(token_variable, sizeof token_variable, TOKEN_PREFIX "%" PRIu64,
             dlock_hold_token(keeper->hold));
    link_send(keeper->link, (struct notice){0});
    keeper->command.pid = spawn(job->command, &job->inheritance, &keeper->link->ledger->exec_errno);
}

/* What the command left running goes on under the lock while the wrapper exits, as with flock(1),
 * unless the job was told to end. Returns the longest that the caller may wait. */
static int tend_leftovers(struct keeper *keeper, int wait_ms)
{
    struct ledger *ledger = keeper->link->ledger;
    if (keeper->stop_signal) {
        if (!keeper->leftovers_asked)
            descendants_signal(SIGTERM, 0);
        keeper->leftovers_asked = true;
        return wait_ms;
    }
    if (ledger->detached)
        return wait_ms;
    if (!keeper->detach_time_ms)
        keeper->detach_time_ms = clock_ms() + SETTLE_MS;
    int settle_ms = ms_until(keeper->detach_time_ms);
    if (settle_ms)
        return settle_ms < wait_ms ? settle_ms : wait_ms;
    inheritance_renounce(&keeper->job->inheritance);
    ledger->status = command_status(keeper);
    ledger->detached = true;
    link_send(keeper->link, (struct notice){0});
    return wait_ms;
}

/* Returns once nothing needs the lock any more: true unless the command had to be ended. */
static bool supervise(struct keeper *keeper)
{
    const struct ledger *ledger = keeper->link->ledger;
    /* The loss callback costs a thread, which a very short command can do without. */
    await_events(keeper, BRIEF_MS);
    if (descendants_reap(&keeper->command))
        dlock_hold_on_lost(keeper->hold, wake, keeper);
    while (descendants_reap(&keeper->command)) {
        if (keeper->command.ended && keeper->job->ignore_leftovers)
            break;
        uint64_t remaining_ms = publish_deadline(keeper);
        if (!remaining_ms || (keeper->wrapper_gone && !ledger->detached)) {
            descendants_end(ledger_kill_time_ms(ledger));
            return false;
        }
        /* Halfway, so that the wrapper always has a deadline that is still ahead. */
        int wait_ms = (int)(remaining_ms / 2) + 1;
        await_events(keeper, keeper->command.ended ? tend_leftovers(keeper, wait_ms) : wait_ms);
    }
    return !ledger->overdue;
}

static int release(struct keeper *keeper, bool completed)
{
    const struct job *job = keeper->job;
    dlock_error error;
    int code = dlock_release(keeper->hold, &error);
    if (code == DLOCK_LOST || !completed) {
        const char *outcome = completed             ? "the command finished too late"
                              : keeper->command.pid ? "ended the command"
                                                    : "did not start the command";
        const char *cause = code == DLOCK_LOST     ? error.message
                            : keeper->wrapper_gone ? "dlock run was killed"
                                                   : "dlock run stalled past the lock's deadline";
        complain("%s: %s", outcome, cause);
        return EX_TEMPFAIL;
    }
    if (code)
        complain("could not confirm the release of %s: %s", quoted(job->name), error.message);
    int exec_errno = keeper->link->ledger->exec_errno;
    if (!exec_errno)
        return command_status(keeper);
    complain("cannot run %s: %s", quoted(job->command[0]), strerror(exec_errno));
    return EX_UNAVAILABLE;
}

static int run_under_lock(struct keeper *keeper)
{
    const struct job *job = keeper->job;
    uint64_t start_ms = clock_ms();
    dlock_error error;
    int code = acquire(keeper, &error);
    if (code || interrupted(keeper))
        return refusal_status(keeper, code, &error);
    char waited[DURATION_SIZE];
    if (job->verbose)
        complain("got %s after %s, with token %" PRIu64, quoted(job->name),
                 format_duration(waited, clock_ms() - start_ms), dlock_hold_token(keeper->hold));

    bool completed = false;
    if (publish_deadline(keeper)) {
        start_command(keeper);
        completed = supervise(keeper);
    }
    keeper->link->ledger->deadline_ms = 0;
    return release(keeper, completed);
}

int keeper_run(struct job *job, struct link *link)
{
    /* A name without "dlock", so that killing every dlock by name leaves one to clean up. */
    prctl(PR_SET_NAME, "lock-keeper");
    struct keeper keeper = {.job = job, .link = link, .wake_fd = eventfd(0, EFD_CLOEXEC)};
    if (keeper.wake_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        setenv("DLOCK_NAME", job->name, 1) != 0 || putenv(token_variable) != 0) {
        complain("cannot prepare to run the command: %m");
        return EX_OSERR;
    }
    target_open(&job->target);
    dlock_client_set_command(job->target.client, job->program);
    dlock_client_on_socket(job->target.client, share_socket, &keeper);
    int status = run_under_lock(&keeper);
    /* An agent tidies up when the socket closes, and ending threads is much of a short run. */
    if (keeper.has_agent)
        _exit(status);
    if (keeper.hold)
        dlock_hold_free(keeper.hold);
    dlock_close(job->target.client);
    job->target.client = NULL;
    return status;
}
