#include "core/session.h"

#include <inttypes.h>

/* A reading counts for less as it ages, by the most that two clocks are taken to drift apart. */
enum { DRIFT_ONE_PART_IN = 1000 };

/* Low readings that keep coming for this long are not late: the client's clock has fallen behind,
 * as one does that misses a suspend. */
#define DOUBT_LIMIT SECOND

/* Deadlines that are early by less than this cost no hold. */
#define HARMLESS_LAG (10 * (int64_t)MILLISECOND)

int compare_requests(const struct request *a, const struct request *b)
{
    return (a->id > b->id) - (a->id < b->id);
}

SPLAY_GENERATE(requests, request, in_session, compare_requests)

int session_init(struct session *session, struct engine *engine,
                 const struct session_events *events, const dlock_peer *peer, dlock_error *error)
{
    *session = (struct session){.engine = engine, .events = events, .peer = *peer};
    list_init(&session->stakes);
    if (engine->sessions >= engine->limits.clients)
        return error_set(error, DLOCK_LIMIT,
                         "the agent has its limit of %u clients: share one client in each "
                         "process, or raise the agent's --max-clients",
                         engine->limits.clients);
    engine->sessions++;
    return DLOCK_OK;
}

void session_close(struct session *session, enum request_end why)
{
    session->closing = true;
    for (struct request *request; (request = SPLAY_MIN(requests, &session->requests));)
        request->end(request, why);
    caller_drop(session->caller);
    session->engine->sessions--;
}

/* Each reading is a lower bound on the offset, short by the time that the request took to reach us.
 * Keeping the best one stops a single delayed request from shortening every deadline. */
bool session_see_clock(struct session *session, uint64_t reading)
{
    uint64_t now = session->engine->world->agenda.now;
    int64_t offset = (int64_t)reading - (int64_t)now;
    int64_t drift = (int64_t)((now - session->clock_seen_at) / DRIFT_ONE_PART_IN);
    if (session->clock_seen_at != 0 && offset < session->clock_offset - drift) {
        if (!session->doubted_since || offset > session->doubted_offset)
            session->doubted_offset = offset;
        if (!session->doubted_since)
            session->doubted_since = now;
        if (now - session->doubted_since < DOUBT_LIMIT)
            return false;
        offset = session->doubted_offset;
    }
    bool unproven = !session->clock_seen_at || offset < session->clock_offset - HARMLESS_LAG;
    session->clock_offset = offset;
    session->clock_seen_at = now;
    session->doubted_since = 0;
    return unproven;
}

static uint64_t shifted(uint64_t time, int64_t offset)
{
    int64_t result = (int64_t)time + offset;
    return result > 0 ? (uint64_t)result : 1;
}

uint64_t session_client_time(const struct session *session, uint64_t our_time)
{
    return shifted(our_time, session->clock_offset);
}

uint64_t session_our_time(const struct session *session, uint64_t client_time)
{
    return shifted(client_time, -session->clock_offset);
}

struct request *session_find(struct session *session, uint64_t id)
{
    return SPLAY_FIND(requests, &session->requests, &(struct request){.id = id});
}

void session_cancel(struct session *session, uint64_t id)
{
    struct request *request = session_find(session, id);
    if (request)
        request->end(request, REQUEST_CANCELLED);
}

int request_join(struct request *request, struct session *session, uint64_t id, dlock_error *error)
{
    struct engine *engine = session->engine;
    if (id == 0 || session_find(session, id))
        return error_set(error, DLOCK_INVALID,
                         "request id %" PRIu64 " is 0 or in use: give each request a new one", id);
    if (session->weight + request->weight > engine->limits.client_requests)
        return error_set(error, DLOCK_LIMIT,
                         "this client has its limit of %u holds and waiters: release some, or "
                         "raise the agent's --max-client-requests",
                         engine->limits.client_requests);
    if (engine->requests + request->weight > engine->limits.requests)
        return error_set(error, DLOCK_LIMIT,
                         "the agent has its limit of %u holds and waiters: release some, or raise "
                         "its --max-requests",
                         engine->limits.requests);
    request->id = id;
    SPLAY_INSERT(requests, &session->requests, request);
    request->session = session;
    session->weight += request->weight;
    engine->requests += request->weight;
    return DLOCK_OK;
}

void request_leave(struct request *request)
{
    struct session *session = request->session;
    if (!session)
        return;
    SPLAY_REMOVE(requests, &session->requests, request);
    session->weight -= request->weight;
    session->engine->requests -= request->weight;
    request->session = NULL;
}

void request_answer(struct request *request, const dlock_error *failure)
{
    struct session *session = request->session;
    if (session && failure)
        session->events->failed(session, request->id, failure);
    else if (session)
        session->events->done(session, request->id, 0);
    request_leave(request);
}
