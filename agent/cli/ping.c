/* dlock ping: for probes, and for scripts that wait for an agent. */
#include "cli/output.h"
#include "cli/target.h"

#include <stdio.h>
#include <sysexits.h>

enum { FLAG_LIVE = FLAG_AFTER_TARGET };

static const struct flag flags[] = {
    {"live", FLAG_LIVE, NULL, "only check that the agent answers"},
    {"wait", 'w', "DURATION", "wait this long for it to be able to grant"},
    TARGET_FLAGS,
    {0}};

static int ping(struct arguments *arguments)
{
    struct target target = {0};
    bool live = false;
    int64_t wait_ms = 0;
    for (int key; (key = target_next_argument(&target, arguments)) != FLAG_END;) {
        if (key == FLAG_LIVE)
            live = true;
        else if (key == 'w')
            wait_ms = (int64_t)arguments_duration_ms(arguments);
        else
            arguments_take_operand(arguments, NULL);
    }
    if (live && wait_ms)
        usage_error(arguments, "--wait waits for the back ends, which --live does not check");

    target_open(&target);
    dlock_error error;
    int code = live ? dlock_ping(target.client, &error)
                    : dlock_wait_ready(target.client, target.backend, wait_ms, &error);
    target_close(&target);
    if (code)
        return fail(&error);
    puts(live ? "live" : "ready");
    return EX_OK;
}

const struct command ping_command = {
    .name = "ping",
    .summary = "Check that locks can be granted",
    .usage = "[--live | -w DURATION]",
    .flags = flags,
    .details = "Checks every back end, unless --backend names one.\n"
               "Exits 0 if all is well, and 69, with the cause, if not.\n",
    .run = ping};
