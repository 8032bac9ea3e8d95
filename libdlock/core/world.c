#include "core/world.h"

#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>

void world_log(struct world *world, enum dlock_log_level level, const char *format, ...)
{
    if (!world->log)
        return;
    char raw[2048];
    char line[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    world->log(world->log_context, level, text_printable(line, sizeof line, span_of(raw), false));
}

void world_random_id(struct world *world, char *out, size_t size)
{
    /* Spread in place from the back, so that no byte is overwritten before it is read. */
    world->random(world, out, size / 2);
    for (size_t i = size - 1; i-- > 0;)
        out[i] = "0123456789abcdef"[(unsigned char)out[i / 2] >> (i % 2 * 4) & 15];
    out[size - 1] = '\0';
}

uint64_t world_backoff(struct world *world, unsigned failures, uint64_t first, uint64_t longest)
{
    uint64_t pause = earlier(first << earlier(failures, 20), longest);
    uint64_t jitter;
    world->random(world, &jitter, sizeof jitter);
    return pause - jitter % (pause / 2 + 1);
}
