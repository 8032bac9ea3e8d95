/* A question for a back end, and the calls with which it builds the answer. */
#ifndef DLOCK_CORE_QUERY_H
#define DLOCK_CORE_QUERY_H

#include "core/backend.h"

enum { LISTED_HOLDERS_MAX = 1000, LISTED_WAITERS_MAX = 100 };

enum query_kind {
    /* Add the lock `name`, if it is in use. */
    QUERY_INSPECT,
    /* Add a page of the locks that start with `name`: a few hundred, found with bounded work. */
    QUERY_LIST,
    /* Mark the holder of `name` with grant `number` (0: every holder) as revoked, so that its
     * engine hears of it, and count it in `broken`. Remove one that only min_hold keeps. */
    QUERY_REVOKE,
    /* Add findings: reach, rights, version, settings, and which promises hold. */
    QUERY_DIAGNOSE
};

struct report;

struct query {
    enum query_kind kind;
    const char *name;
    const char *cursor; /* Empty for the first page. It comes from a client, so check it. */
    uint64_t number;
    const char *reason; /* Who asks and why, for entry_revoked. */

    /* For the back end. */
    struct list link;
    void *state;
    uint32_t broken;
    uint32_t grace_ms;

    struct report *report;
    const char *label;
    size_t listed_holders, listed_waiters;
    void (*finish)(struct query *query, const dlock_error *failure);
};

/* An entry as a server has it. */
struct sighting {
    struct span info; /* From entry_info. Anything else is shown as another client's label. */
    uint64_t number;  /* 0 for a waiter, or if it is not known. */
    uint64_t age_ms;
    uint64_t min_hold_left_ms;
    uint32_t permits;
    bool granted, shared, revoked, released;
};

/* The counts cover all the lock's entries, of which the back end then adds the first, in order. */
void query_add_lock(struct query *query, struct span name, uint64_t holders, uint64_t waiters);
void query_add_entry(struct query *query, const struct sighting *sighting);
void query_set_cursor(struct query *query, struct span next_page);

/* `remedy` may be NULL. */
void query_add_finding(struct query *query, enum dlock_severity severity, const char *remedy,
                       const char *format, ...) PRINTF_LIKE(4);

/* `failure` is NULL on success. The back end must not touch the query again. */
static inline void query_finish(struct query *query, const dlock_error *failure)
{
    query->finish(query, failure);
}

/* For the core: makes a report unless the query has one, and asks. Fails only for want of memory.
 */
int query_start(struct query *query, struct backend *backend);

/* For the core, from `finish`: puts the last touches to the report, and gives the outcome. */
int query_complete(struct query *query, const dlock_error *failure, dlock_error *error);

#endif
