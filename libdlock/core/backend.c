#include "core/backend.h"

#include "core/histogram.h"

#include <stdarg.h>
#include <stdio.h>

void backend_init(struct backend *backend, const struct backend_ops *ops, struct world *world,
                  uint64_t lease_us)
{
    *backend = (struct backend){.ops = ops, .world = world, .lease_us = lease_us, .label = ""};
    list_init(&backend->leases);
}

void backend_log(struct backend *backend, enum dlock_log_level level, const char *format, ...)
{
    char line[1536];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    world_log(backend->world, level, "%s: %s", backend->label, line);
}

void backend_count_trip(struct backend *backend, uint64_t sent_at)
{
    histogram_add(&backend->stats->round_trip, time_until(backend->world->agenda.now, sent_at));
}

void entry_closed(struct entry *entry, const dlock_error *outcome)
{
    list_remove(&entry->lease_link);
    entry->backend->events->closed(entry, outcome);
}
