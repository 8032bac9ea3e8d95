/* Every process below this one, which must be a subreaper with SIGCHLD blocked. */
#ifndef DLOCK_CLI_RUN_DESCENDANTS_H
#define DLOCK_CLI_RUN_DESCENDANTS_H

#include <stdint.h>
#include <sys/types.h>

/* Whether /proc shows this process under its own pid, as the other functions need. */
bool descendants_visible(void);

/* Signals all but `spared`, and returns whether any of them was still alive. SIGCONT follows
 * SIGTERM, so that stopped ones can act on it. */
bool descendants_signal(int number, pid_t spared);

struct child {
    pid_t pid;
    bool ended;
    int wait_status;
};

/* Reaps all that have ended, noting it if `child` is among them. Returns whether any is left. */
bool descendants_reap(struct child *child);

/* Asks them to end, kills them from `kill_time_ms` on, and returns once none is left. */
void descendants_end(uint64_t kill_time_ms);

#endif
