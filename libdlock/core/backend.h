/* The interface between the core and a back end.
 *
 * Everything runs inside a turn of the world's agenda, one turn at a time. The core calls `ops`;
 * the back end answers with the entry_*, lease_*, query_* and backend_* calls. It never answers
 * from inside an op: it notes the work and defers a task, which also gathers a turn's work into one
 * batch. The core, though, may call any op from inside an answer. */
#ifndef DLOCK_CORE_BACKEND_H
#define DLOCK_CORE_BACKEND_H

#include "core/text.h"
#include "core/world.h"
#include "dlock_private.h"

enum {
    NAME_SIZE_MAX = 512,
    NOTE_SIZE_MAX = 1024,
    ENTRY_ID_SIZE = 24,
    ENTRY_INFO_MAX = 1536,
    TURN_BITS = 8 /* A token is a grant's number, shifted by this, plus the turn. */
};

#define GRANT_NUMBER_LIMIT (UINT64_C(1) << 55)

struct backend;
struct lease;
struct query;

/* What a caller asks of a lock. */
struct terms {
    uint64_t min_hold_ms; /* From the grant. */
    uint32_t permits;     /* With `shared`: the most holders at once; 0 for any number. */
    bool shared;
    bool fair;
    bool has_note;
    bool try_only; /* If it cannot be granted at once, close it with DLOCK_BUSY. */
};

/* One place in a server's queue for a name. It is open from `request` or `claim` until
 * entry_closed, after which the back end must not touch it.
 *
 * The admission rule: entries are served in order of arrival. An exclusive entry is granted when no
 * entry is before it; a shared one when all before it are shared and fewer than `permits`. One
 * whose `permits` differ from those of a shared entry in the queue is closed with DLOCK_INVALID. */
struct entry {
    struct backend *backend;
    void *state; /* ops->entry_size zeroed bytes, for the back end. */
    const char *name;
    char id[ENTRY_ID_SIZE + 1]; /* Random hexadecimal digits; the secret of a ticket. */

    /* For a claim. */
    uint32_t attempt;
    uint64_t keep_until; /* Whatever happens, nobody else may be granted it before this. */

    struct terms terms;
    uint64_t number; /* Of the grant; given by the core for a claim. */

    /* Set by lease_adopt. */
    struct lease *lease;
    struct list lease_link;
};

struct backend_ops {
    size_t entry_size;

    /* DLOCK_UNSUPPORTED or DLOCK_INVALID if this back end cannot keep these terms for this name.
     * NULL accepts everything. */
    int (*check)(struct backend *backend, const char *name, const struct terms *terms,
                 dlock_error *error);

    /* Joins the queue. Ops on one name take effect in the order of their calls. While the server is
     * out of reach or a grace period runs, entries wait, tries too, and the core times them out. */
    void (*request)(struct backend *backend, struct entry *entry);

    /* Moves the entry `id` from another engine's lease to this one's, in one step, if it is granted
     * under `number`, is not revoked, and has seen no attempt as high. Answer with entry_granted,
     * or close it with DLOCK_LOST. */
    void (*claim)(struct backend *backend, struct entry *entry);

    /* Called once, on an open entry in any state. Takes it off the server, even if its request or
     * claim is still in flight, and closes it: with DLOCK_LOST if it was granted but is no longer
     * ours. The name stays taken for the rest of `terms.min_hold_ms`, which the core has set to 0
     * if no caller ever had the grant. */
    void (*release)(struct backend *backend, struct entry *entry);

    /* entry_info has changed, or an entry that waited has now been held for a while: store it
     * again. Not answered. May be NULL. */
    void (*describe)(struct backend *backend, struct entry *entry);

    /* Called every fifth of a lease, whatever became of the last call. Answer with lease_confirm.
     */
    void (*renew)(struct backend *backend, struct lease *lease);

    /* The lease is lost, and all its entries are about to be closed. Never renew it again, and
     * leave its entries on the server until `free_at`. The same struct then stands for a new lease:
     * set that up, and confirm it. Answers to anything sent before are void. */
    void (*abandon)(struct backend *backend, struct lease *lease, uint64_t free_at);

    /* The entry is about to be closed, by a lost lease or the engine's end: drop every reference to
     * it, and send nothing. */
    void (*forget)(struct backend *backend, struct entry *entry);

    /* Must be answered by query_finish, within a lease or from `destroy`. */
    void (*query)(struct backend *backend, struct query *query);

    /* While on, call backend_changed whenever the name's holders change or may have, and once when
     * the watch is in place. `name` is good until it is turned off. NULL if not offered. */
    void (*watch)(struct backend *backend, const char *name, bool on);

    /* 0 if the name (NULL: any) could be granted now were it free. Otherwise why not: usually
     * DLOCK_UNAVAILABLE, with retry_after_ms set in a grace period. Unlike the others, this op and
     * `check` answer by returning. */
    int (*obstacle)(struct backend *backend, const char *name, dlock_error *error);

    /* The engine is ending, and only granted entries are still open. Leave those on the server, end
     * each lease that has none, and call backend_stopped. */
    void (*stop)(struct backend *backend);

    /* No entry is open. Frees everything, with or without `stop`, and frees no lock on the server.
     */
    void (*destroy)(struct backend *backend);
};

/* Where a back end's answers go: to the engine, or to a back end that is made of others. */
struct backend_events {
    void (*queued)(struct entry *entry);
    void (*granted)(struct entry *entry);
    void (*revoked)(struct entry *entry, const char *reason);
    void (*closed)(struct entry *entry, const dlock_error *outcome);
    size_t (*info)(const struct entry *entry, char *info);
    void (*extended)(struct lease *lease);
    void (*expired)(struct lease *lease, const dlock_error *cause);
    void (*changed)(struct backend *backend, const char *name);
    void (*stopped)(struct backend *backend);
};

struct backend {
    /* Set by the back end when it opens. */
    const struct backend_ops *ops;
    struct world *world;
    uint64_t lease_us;
    bool reached; /* A server has answered at some time. */

    /* Set by its owner, before the turn in which it was opened ends. */
    const struct backend_events *events;
    void *owner;
    const char *label; /* Begins its log lines. */
    dlock_stats *stats;

    struct list leases;
};

void backend_init(struct backend *backend, const struct backend_ops *ops, struct world *world,
                  uint64_t lease_us);
void backend_log(struct backend *backend, enum dlock_log_level level, const char *format, ...)
    PRINTF_LIKE(3);

/* Records a round trip to a server, for the metrics. */
void backend_count_trip(struct backend *backend, uint64_t sent_at);

/* A fifth of a lease: the time between renewals, and between a loss notice and the next grant. */
static inline uint64_t backend_margin(const struct backend *backend)
{
    return backend->lease_us / 5;
}

static inline void backend_changed(struct backend *backend, const char *name)
{
    backend->events->changed(backend, name);
}

static inline void backend_stopped(struct backend *backend)
{
    backend->events->stopped(backend);
}

/* The server says that someone is ahead of it. May be repeated. */
static inline void entry_queued(struct entry *entry)
{
    entry->backend->events->queued(entry);
}

/* The entry must be in a lease; the core holds the grant back until that is confirmed. `number` is
 * below GRANT_NUMBER_LIMIT and, if exclusive, above every earlier grant's of the name. A repeat, or
 * a grant after `release`, is ignored. */
static inline void entry_granted(struct entry *entry, uint64_t number)
{
    entry->number = number;
    entry->backend->events->granted(entry);
}

/* The holder must give it up, for this reason: say, `dlock break` has marked it. The core tells the
 * holder and releases it in time. May be repeated. */
static inline void entry_revoked(struct entry *entry, const char *reason)
{
    entry->backend->events->revoked(entry, reason);
}

/* The last word on an entry. NULL answers a release that went well. DLOCK_LOST says that the server
 * no longer has it: a holder is told, and a waiter asks again. Other codes go to the caller. */
void entry_closed(struct entry *entry, const dlock_error *outcome);

/* Writes who is behind the entry, in at most ENTRY_INFO_MAX bytes of any value, and returns their
 * number. A back end stores them as they are, and gives them back in a query. */
static inline size_t entry_info(const struct entry *entry, char *info)
{
    return entry->backend->events->info(entry, info);
}

#endif
