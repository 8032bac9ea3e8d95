#include "cli/target.h"

#include "cli/output.h"

#include <stdlib.h>
#include <string.h>

int target_next_argument(struct target *target, struct arguments *arguments)
{
    for (;;) {
        int key = arguments_next(arguments);
        if (key == FLAG_URL) {
            free(target->url);
            target->url = arguments_secret(arguments);
        } else if (key != FLAG_BACKEND) {
            return key;
        } else if (strstr(arguments->value, "://")) {
            usage_error(arguments, "--backend takes the name of one of the agent's back ends; to "
                                   "reach a server without an agent, use --url");
        } else {
            target->backend = arguments->value;
        }
    }
}

void target_open(struct target *target)
{
    dlock_error error;
    if (dlock_open(&target->client, target->url, NULL, &error) != 0)
        exit(fail(&error));
}

void target_close(struct target *target)
{
    if (target->client)
        dlock_close(target->client);
    free(target->url);
}
