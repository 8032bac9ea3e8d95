/* dlock break: takes a lock from a holder that is stuck. */
#include "cli/output.h"
#include "cli/target.h"

#include <inttypes.h>
#include <stdio.h>
#include <sysexits.h>

enum { FLAG_TOKEN = FLAG_AFTER_TARGET, FLAG_REASON };

static const struct flag flags[] = {
    {"token", FLAG_TOKEN, "T", "only the hold with this token (default: all)"},
    {"reason", FLAG_REASON, "TEXT", "why, for the log"},
    TARGET_FLAGS,
    {0}};

static int break_lock(struct arguments *arguments)
{
    struct target target = {0};
    const char *name = NULL, *reason = "";
    uint64_t token = 0;
    for (int key; (key = target_next_argument(&target, arguments)) != FLAG_END;) {
        if (key == FLAG_TOKEN)
            token = arguments_number(arguments, 1, INT64_MAX);
        else if (key == FLAG_REASON)
            reason = arguments->value;
        else
            arguments_take_operand(arguments, &name);
    }
    if (!name)
        usage_error(arguments, "name the lock to break");

    target_open(&target);
    uint32_t broken = 0;
    dlock_error error;
    int code = dlock_break(&broken, target.client, target.backend, name, token, reason, &error);
    target_close(&target);
    if (code)
        return fail(&error);
    if (broken == 0) {
        complain("nothing to break: %s has no holder%s; see 'dlock status'", quoted(name),
                 token ? " with that token" : "");
        return 1;
    }
    printf("Broke %" PRIu32 " %s of %s. The lock passes on once %s been told.\n", broken,
           broken == 1 ? "hold" : "holds", quoted(name),
           broken == 1 ? "its holder has" : "their holders have");
    return EX_OK;
}

const struct command break_command = {
    .name = "break",
    .summary = "Take a lock from its holder, safely",
    .usage = "NAME [--token T] [--reason TEXT]",
    .flags = flags,
    .details = "The holder is told that the lock is lost before anyone else is granted it.\n"
               "Through an agent, only root and the agent's own user may do this.\n"
               "Exits 0 if a hold was broken, 1 if there was none, and 77 if not allowed.\n",
    .run = break_lock};
