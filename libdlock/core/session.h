/* One client of an engine: its requests, its clock, and where its answers go. */
#ifndef DLOCK_CORE_SESSION_H
#define DLOCK_CORE_SESSION_H

#include "core/caller.h"
#include "core/engine.h"

struct session;
struct request;

/* Times are on the client's clock. */
struct grant {
    const uint64_t *tokens;
    size_t token_count;
    uint64_t lease, valid_until, limit, margin;
    struct span ticket;
};

/* None of these calls the engine back. */
struct session_events {
    void (*granted)(struct session *session, uint64_t id, const struct grant *grant);
    void (*done)(struct session *session, uint64_t id, uint32_t count);
    void (*failed)(struct session *session, uint64_t id, const dlock_error *error);
    void (*lost)(struct session *session, uint64_t id, const dlock_error *cause);
    void (*deadline)(struct session *session, uint64_t lease, uint64_t valid_until);
    void (*report)(struct session *session, uint64_t id, const dlock_report *report, bool findings);
};

enum request_end {
    REQUEST_CANCELLED,
    REQUEST_CLIENT_CLOSED,
    REQUEST_CLIENT_DROPPED /* The client may be alive, and believe in its holds. */
};

/* Must call request_leave. */
typedef void request_end_fn(struct request *request, enum request_end why);

/* The head of each hold, inquiry and watcher. */
struct request {
    SPLAY_ENTRY(request) in_session;
    uint64_t id;
    struct session *session; /* NULL once nobody wants its answers. */
    request_end_fn *end;
    size_t weight; /* What it counts for against the limits. */
};

struct session {
    struct engine *engine;
    const struct session_events *events;
    struct caller *caller; /* NULL until the client has said who it is. */
    dlock_peer peer;
    bool closing;

    SPLAY_HEAD(requests, request) requests;
    size_t weight;
    struct list stakes;
    uint64_t last_stake_id;

    /* The client's clock less ours, or a little less than that. */
    int64_t clock_offset;
    uint64_t clock_seen_at;
    /* The best of the lower readings since then, and when the first came; 0 if none has. */
    int64_t doubted_offset;
    uint64_t doubted_since;
};

int compare_requests(const struct request *a, const struct request *b);
SPLAY_PROTOTYPE(requests, request, in_session, compare_requests)

int session_init(struct session *session, struct engine *engine,
                 const struct session_events *events, const dlock_peer *peer, dlock_error *error);
void session_close(struct session *session, enum request_end why);

/* The client read this from its clock before it sent what has just arrived. Returns whether
 * deadlines now rest on a reading that may have come late, so that another should be asked for. */
bool session_see_clock(struct session *session, uint64_t reading);

/* Errs early. */
uint64_t session_client_time(const struct session *session, uint64_t our_time);

/* Errs late. */
uint64_t session_our_time(const struct session *session, uint64_t client_time);

struct request *session_find(struct session *session, uint64_t id);
void session_cancel(struct session *session, uint64_t id);

/* The request needs its `end` and `weight` set. */
int request_join(struct request *request, struct session *session, uint64_t id, dlock_error *error);

/* Does nothing to a request that has left. */
void request_leave(struct request *request);

/* Tells the client, if there is one, and leaves. NULL is success. */
void request_answer(struct request *request, const dlock_error *failure);

#endif
