#include "core/query.h"

#include "core/caller.h"

#include <stdarg.h>
#include <stdio.h>

/* Past this a report gives only counts, so that it always fits in a reply. */
enum { DETAIL_SIZE_MAX = 8 * 1024 * 1024 };

void query_add_lock(struct query *query, struct span name, uint64_t holders, uint64_t waiters)
{
    report_add_lock(query->report, name, holders, waiters);
    query->listed_holders = query->listed_waiters = 0;
}

void query_add_entry(struct query *query, const struct sighting *sighting)
{
    struct report *report = query->report;
    bool listed = sighting->granted ? query->listed_holders++ < LISTED_HOLDERS_MAX
                                    : query->listed_waiters++ < LISTED_WAITERS_MAX;
    if (!listed || !report->last_lock || report->arena.used > DETAIL_SIZE_MAX)
        return;
    dlock_party party = {
        .age_ms = sighting->age_ms,
        .min_hold_left_ms = sighting->min_hold_left_ms,
        .permits = sighting->permits,
        .shared = sighting->shared,
        .broken = sighting->revoked,
        .released = sighting->released,
    };
    unsigned turn = caller_decode(&party, report, sighting->info);
    if (sighting->granted && sighting->number)
        party.token = sighting->number % GRANT_NUMBER_LIMIT << TURN_BITS | turn;
    report->last_lock->waiter_count += party.queued;
    report_add_party(report, &party, sighting->granted);
}

void query_set_cursor(struct query *query, struct span next_page)
{
    query->report->view.cursor = next_page.size ? report_text(query->report, next_page) : NULL;
}

void query_add_finding(struct query *query, enum dlock_severity severity, const char *remedy,
                       const char *format, ...)
{
    char raw[1024];
    char text[sizeof raw];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_printable(text, sizeof text, span_of(raw), false);

    struct report *report = query->report;
    report_add_finding(report, &(dlock_finding){
                                   .backend = report_text(report, span_of(query->label)),
                                   .severity = severity,
                                   .text = report_text(report, span_of(text)),
                                   .remedy = report_text(report, span_of(remedy)),
                               });
}

int query_start(struct query *query, struct backend *backend)
{
    if (!query->report)
        query->report = report_new();
    if (!query->report)
        return DLOCK_LIMIT;
    query->label = backend->label;
    backend->ops->query(backend, query);
    return DLOCK_OK;
}

int query_complete(struct query *query, const dlock_error *failure, dlock_error *error)
{
    struct report *report = query->report;
    if (failure)
        return error_copy(error, failure);
    if (query->kind == QUERY_INSPECT && !report->view.locks)
        query_add_lock(query, span_of(query->name), 0, 0);
    report->view.grace_ms = query->grace_ms;
    return report->failed ? error_no_memory(error) : DLOCK_OK;
}
