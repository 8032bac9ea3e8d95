/* Starts the command with what `dlock run` was itself given, and nothing of its own. */
#ifndef DLOCK_CLI_RUN_SPAWN_H
#define DLOCK_CLI_RUN_SPAWN_H

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

struct inheritance {
    sigset_t signal_mask;
    int *fds; /* Rising. */
    size_t fd_count;
};

/* Call before opening anything or blocking a signal. False if /proc cannot be read. */
bool inheritance_note(struct inheritance *inheritance);

/* Lets go of the inherited descriptors, so that whoever reads from them sees their end. */
void inheritance_renounce(const struct inheritance *inheritance);

/* The command stays in the user's job, with its terminal. The caller leaves for a session of its
 * own before the command runs, so that no signal to the job can reach both.
 *
 * Returns the pid, or -1. A failure sets `exec_errno`, which must be in shared memory. */
pid_t spawn(char *const *command, const struct inheritance *inheritance, atomic_int *exec_errno);

#endif
