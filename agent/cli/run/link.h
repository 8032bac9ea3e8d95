/* What the wrapper and the keeper share: a ledger in memory, and a socket pair whose end of file
 * tells each that the other has died. Nothing here blocks. */
#ifndef DLOCK_CLI_RUN_LINK_H
#define DLOCK_CLI_RUN_LINK_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

struct ledger {
    /* When the hold ends unless it is extended, or when it was lost. 0 while nothing runs. */
    _Atomic uint64_t deadline_ms;
    /* From SIGTERM to SIGKILL: half of the time between a loss and the next holder's grant. */
    _Atomic uint64_t patience_ms;
    atomic_bool overdue;  /* The keeper stalled, and the wrapper killed the command. */
    atomic_bool detached; /* The command ended with `status`; the keeper stays for its leftovers. */
    atomic_int status;
    atomic_int exec_errno;
};

struct link {
    struct ledger *ledger;
    int fd;
    int agent_socket; /* The wrapper's copy of the latest one; -1 if there is none. */
};

/* A signal that the wrapper got. With number 0, only a request to look at the ledger. */
struct notice {
    int number;
    bool reached_command; /* A terminal sends its signals to the whole job. */
};

/* As fork(2), giving each process its end. */
pid_t link_fork(struct link *link);

void link_send(const struct link *link, struct notice notice);

/* The socket stays open from now on, even before it is received. */
void link_send_socket(const struct link *link, int fd);

enum link_news { LINK_QUIET, LINK_NOTICE, LINK_BROKEN };

enum link_news link_receive(struct link *link, struct notice *notice);

/* The ledger's clock, which counts suspend. */
uint64_t clock_ms(void);

/* From now to `time_ms`, for poll(2). */
int ms_until(uint64_t time_ms);

/* When a command that must end is killed. */
uint64_t ledger_kill_time_ms(const struct ledger *ledger);

#endif
