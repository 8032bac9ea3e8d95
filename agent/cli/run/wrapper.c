/* The process that the user started. It passes signals on, reports the outcome, and stands in for
 * a keeper that dies or stalls. */
#include "cli/output.h"
#include "cli/run/descendants.h"
#include "cli/run/job.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

enum { KILL_AGAIN_MS = 10 };

struct wrapper {
    const struct job *job;
    struct link *link;
    struct child keeper;
    bool link_broken;
    sigset_t received;
    uint64_t kill_time_ms; /* 0 unless the deadline has passed. */
};

static void pass_signals_on(struct wrapper *wrapper)
{
    struct signalfd_siginfo signal;
    while (read(wrapper->job->signal_fd, &signal, sizeof signal) > 0) {
        int number = (int)signal.ssi_signo;
        if (number == SIGCHLD)
            continue;
        bool typed = signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        sigaddset(&wrapper->received, number);
        link_send(wrapper->link, (struct notice){number, typed});
    }
}

static void read_link(struct wrapper *wrapper)
{
    struct notice notice;
    enum link_news news;
    do
        news = link_receive(wrapper->link, &notice);
    while (news == LINK_NOTICE);
    wrapper->link_broken = news == LINK_BROKEN;
}

/* A deadline that has passed may only be stale, because the keeper was stopped. So the keeper is
 * woken and gets its chance first. Returns when to look again, for poll(2). */
static int enforce_deadline(struct wrapper *wrapper)
{
    struct ledger *ledger = wrapper->link->ledger;
    uint64_t deadline_ms = ledger->deadline_ms;
    if (deadline_ms == 0 || ms_until(deadline_ms)) {
        wrapper->kill_time_ms = 0;
        return deadline_ms ? ms_until(deadline_ms) : -1;
    }
    kill(wrapper->keeper.pid, SIGCONT);
    if (!wrapper->kill_time_ms)
        wrapper->kill_time_ms = clock_ms() + ledger->patience_ms;
    if (ms_until(wrapper->kill_time_ms))
        return ms_until(wrapper->kill_time_ms);
    ledger->overdue = true;
    return descendants_signal(SIGKILL, wrapper->keeper.pid) ? KILL_AGAIN_MS
                                                            : (int)ledger->patience_ms;
}

static void wait_for_keeper(struct wrapper *wrapper)
{
    while (!wrapper->keeper.ended && !wrapper->link->ledger->detached) {
        struct pollfd sources[] = {
            {.fd = wrapper->job->signal_fd, .events = POLLIN},
            {.fd = wrapper->link_broken ? -1 : wrapper->link->fd, .events = POLLIN}};
        poll(sources, 2, enforce_deadline(wrapper));
        if (sources[1].revents)
            read_link(wrapper);
        if (sources[0].revents) {
            pass_signals_on(wrapper);
            descendants_reap(&wrapper->keeper);
        }
    }
}

/* A shell stops a script or a loop at Ctrl-C only if its child died of the signal. */
static int end_as(const struct wrapper *wrapper, int status)
{
    int number = status - 128;
    if (number <= 0 || sigismember(&wrapper->received, number) != 1)
        return status;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return status;
}

int wrapper_run(const struct job *job, struct link *link, pid_t keeper)
{
    struct wrapper wrapper = {.job = job, .link = link, .keeper = {keeper}};
    sigemptyset(&wrapper.received);
    wait_for_keeper(&wrapper);

    const struct ledger *ledger = link->ledger;
    if (!wrapper.keeper.ended) {
        complain("%s stays locked until the command's background processes end; with -o it would "
                 "be released now",
                 quoted(job->name));
        return ledger->status;
    }
    if (ledger->deadline_ms)
        descendants_end(ledger_kill_time_ms(ledger));
    else if (WIFEXITED(wrapper.keeper.wait_status))
        return end_as(&wrapper, WEXITSTATUS(wrapper.keeper.wait_status));
    complain("lost %s: the process that kept it (pid %d) was killed", quoted(job->name), keeper);
    return EX_TEMPFAIL;
}
