/* `dlock run` is two processes. The wrapper is the one that the user started. Its child, the
 * keeper, holds the lock and is the command's parent.
 *
 * Invariant: no process of the command outlives the hold. Both are subreapers, so nothing escapes
 * them, and both keep the agent's socket open, so the lock stays until the survivor of the two has
 * ended the command. The keeper has a session of its own: stopping the wrapper or the whole job
 * does not stop it from renewing the lock, or from acting on a loss. */
#ifndef DLOCK_CLI_RUN_JOB_H
#define DLOCK_CLI_RUN_JOB_H

#include "cli/run/link.h"
#include "cli/run/spawn.h"
#include "cli/target.h"

struct job {
    struct target target;
    const char *name;
    dlock_options options;
    char *const *command;
    const char *program; /* For `dlock status`. Arguments may be secret, so it has none. */
    int busy_status;
    bool ignore_leftovers, verbose;
    struct inheritance inheritance;
    int signal_fd; /* Gives each process its own signals. */
};

/* Each returns its process's exit status. */
int keeper_run(struct job *job, struct link *link);
int wrapper_run(const struct job *job, struct link *link, pid_t keeper);

#endif
