/* The agent or server that a command talks to. */
#ifndef DLOCK_CLI_TARGET_H
#define DLOCK_CLI_TARGET_H

#include "cli/command.h"
#include "dlock.h"

enum { FLAG_URL = FLAG_LONG_ONLY, FLAG_BACKEND, FLAG_AFTER_TARGET };

/* clang-format off */
#define TARGET_FLAGS \
    {"url", FLAG_URL, "URL", "an agent or a server (default: $DLOCK_URL)"}, \
    {"backend", FLAG_BACKEND, "NAME", "one of the agent's back ends"}
/* clang-format on */

/* A zeroed target is the default. */
struct target {
    char *url;
    const char *backend;
    dlock_client *client;
};

/* Like arguments_next, but takes TARGET_FLAGS itself. */
int target_next_argument(struct target *target, struct arguments *arguments);

/* Opens `client`, or ends the process with the reason. */
void target_open(struct target *target);

void target_close(struct target *target);

#endif
