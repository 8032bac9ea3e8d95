/* dlock doctor: shows who the agent is, and the back ends' findings about their own set-up. */
#include "cli/output.h"
#include "cli/target.h"
#include "dlock_private.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sysexits.h>
#include <unistd.h>

#define NO_AGENT ((uid_t) - 1)

enum { LINE_WIDTH = 80, INDENT = 11 };

static const struct flag flags[] = {TARGET_FLAGS, {0}};

/* Folds long text between words only on a terminal, so that a pipe gets a finding a line. */
static void print_item(const char *label, const char *text, bool fold)
{
    int column = printf("  %-*s", INDENT - 3, label);
    while (*text) {
        int size = (int)strcspn(text, " ");
        if (fold && column > INDENT && column + 1 + size > LINE_WIDTH)
            column = printf("\n%*s", INDENT - 1, "") - 1;
        column += printf(" %.*s", size, text);
        text += size + strspn(text + size, " ");
    }
    putchar('\n');
}

/* Returns whether there is a problem. */
static bool print_findings(const dlock_finding *first)
{
    unsigned warnings = 0, problems = 0;
    bool fold = isatty(STDOUT_FILENO);
    const char *backend = NULL;
    for (const dlock_finding *finding = first; finding; finding = finding->next) {
        if (!backend || strcmp(backend, finding->backend) != 0)
            printf("Back end %s\n", quoted(finding->backend));
        backend = finding->backend;
        bool warning = finding->severity == DLOCK_FINDING_WARNING;
        bool problem = !warning && finding->severity != DLOCK_FINDING_OK;
        print_item(problem ? "PROBLEM" : warning ? "warning" : "ok", finding->text, fold);
        if (*finding->remedy)
            print_item("  fix:", finding->remedy, fold);
        warnings += warning;
        problems += problem;
    }
    printf("\n%u problem%s, %u warning%s.\n", problems, problems == 1 ? "" : "s", warnings,
           warnings == 1 ? "" : "s");
    return problems > 0;
}

static void note_agent(void *agent, int fd)
{
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, agent, &(socklen_t){sizeof(struct ucred)});
}

static void print_agent(const struct ucred *agent)
{
    char text[128];
    snprintf(text, sizeof text, "it answers, as uid %u; this user may%s break locks through it",
             agent->uid, geteuid() == 0 || geteuid() == agent->uid ? "" : " not");
    puts("Agent");
    print_item("ok", text, false);
}

static int doctor(struct arguments *arguments)
{
    struct target target = {0};
    while (target_next_argument(&target, arguments) != FLAG_END)
        arguments_take_operand(arguments, NULL);

    target_open(&target);
    struct ucred agent = {.uid = NO_AGENT};
    dlock_client_on_socket(target.client, note_agent, &agent);
    dlock_report *report;
    dlock_error error;
    int code = dlock_diagnose(&report, target.client, target.backend, &error);
    target_close(&target);
    if (code)
        return fail(&error);
    if (agent.uid != NO_AGENT)
        print_agent(&agent);
    bool has_problem = print_findings(report->findings);
    dlock_report_free(report);
    return has_problem ? 1 : EX_OK;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the set-up, and say which promises hold on it",
    .usage = "[OPTION]...",
    .flags = flags,
    .details = "Checks every back end, unless --backend names one.\n"
               "Exits 0 if there is no problem, 1 if there is, and 69 if no agent answers.\n",
    .run = doctor};
