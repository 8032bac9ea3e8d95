/* Runs the table's real script in Lua 5.1, and provides the Redis commands that it uses. */
#ifndef SIMULATION_SCRIPT_H
#define SIMULATION_SCRIPT_H

#include "core/buffer.h"
#include "hash.h"
#include "run.h"

/* A server, as a script sees it. */
struct script_host {
    struct hash table;
    bool replica;
    uint64_t now;
    const char *(*info)(struct script_host *host, const char *section);
    int (*publish)(struct script_host *host, struct span channel, struct span text);
};

/* `words` are those of EVAL or EVALSHA. Appends the reply to `out`. */
void script_run(struct script_host *host, const struct span *words, size_t count,
                struct buffer *out);

#endif
