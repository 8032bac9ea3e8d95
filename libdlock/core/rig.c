#include "core/rig.h"

#include "core/query.h"

struct rig rig;

static struct asked *asked_of(struct entry *entry)
{
    return *(struct asked **)entry->state;
}

static void request(struct backend *backend, struct entry *entry)
{
    assert_true(rig.asked_count < RIG_ENTRIES);
    struct asked *asked = &rig.asked[rig.asked_count++];
    asked->entry = entry;
    *(struct asked **)entry->state = asked;
    lease_adopt(&rig.lease, entry);
}

static void claim(struct backend *backend, struct entry *entry)
{
    request(backend, entry);
    asked_of(entry)->claimed = true;
}

static void release(struct backend *backend, struct entry *entry)
{
    assert_false(asked_of(entry)->released);
    asked_of(entry)->released = true;
}

static void describe(struct backend *backend, struct entry *entry)
{
    asked_of(entry)->descriptions++;
}

static void renew(struct backend *backend, struct lease *lease)
{
    rig.renewals++;
}

static void abandon(struct backend *backend, struct lease *lease, uint64_t free_at)
{
    rig.abandons++;
}

static void forget(struct backend *backend, struct entry *entry)
{
    asked_of(entry)->entry = NULL;
}

static void query(struct backend *backend, struct query *asked)
{
    list_append(&rig.queries, &asked->link);
}

static int obstacle(struct backend *backend, const char *name, dlock_error *error)
{
    return rig.obstacle ? error_set(error, rig.obstacle, "the rig says no") : DLOCK_OK;
}

static void destroy(struct backend *backend)
{
    for (struct list *node; (node = list_pop(&rig.queries));)
        query_finish(container_of(node, struct query, link), NULL);
    lease_destroy(&rig.lease);
}

static struct told *told_of(struct session *session, uint64_t id)
{
    return &container_of(session, struct rig_client, session)->told[id];
}

static void on_granted(struct session *session, uint64_t id, const struct grant *grant)
{
    struct told *told = told_of(session, id);
    told->token = grant->tokens[0];
    told->valid_until = grant->valid_until;
    told->limit = grant->limit;
    told->ticket_size = grant->ticket.size;
    assert_true(grant->ticket.size <= sizeof told->ticket);
    memcpy(told->ticket, grant->ticket.bytes, grant->ticket.size);
}

static void on_done(struct session *session, uint64_t id, uint32_t count)
{
    told_of(session, id)->done = true;
}

static void on_failed(struct session *session, uint64_t id, const dlock_error *error)
{
    told_of(session, id)->failure = error->code;
}

static void on_lost(struct session *session, uint64_t id, const dlock_error *cause)
{
    told_of(session, id)->lost = true;
}

static void on_deadline(struct session *session, uint64_t lease, uint64_t valid_until)
{
    container_of(session, struct rig_client, session)->deadline = valid_until;
}

static void count_up(struct world *world, void *bytes, size_t size)
{
    static uint32_t count;
    count++;
    memset(bytes, 0, size);
    memcpy(bytes, &count, earlier(size, sizeof count));
}

int rig_set_up(void **state)
{
    static const struct backend_ops ops = {
        .entry_size = sizeof(struct asked *),
        .request = request,
        .claim = claim,
        .release = release,
        .describe = describe,
        .renew = renew,
        .abandon = abandon,
        .forget = forget,
        .query = query,
        .obstacle = obstacle,
        .destroy = destroy,
    };
    static const struct session_events events = {on_granted, on_done,     on_failed,
                                                 on_lost,    on_deadline, NULL};
    memset(&rig, 0, sizeof rig);
    agenda_init(&rig.world.agenda, 1000 * SECOND);
    rig.world.random = count_up;
    list_init(&rig.queries);
    engine_init(&rig.engine, &rig.world, &(dlock_limits){.client_requests = RIG_IDS - 50});
    backend_init(&rig.backend, &ops, &rig.world, RIG_LEASE);
    rig.backend.reached = true;
    lease_init(&rig.lease, &rig.backend);
    engine_add(&rig.engine, "rig", &rig.backend, NULL);
    rig_confirm();
    for (size_t i = 0; i < RIG_CLIENTS; i++) {
        struct session *session = &rig.clients[i].session;
        session_init(session, &rig.engine, &events, &(dlock_peer){0}, NULL);
        session->caller = caller_new(span_of("host"), (uint32_t)i, span_of("test"));
        session_see_clock(session, rig_now());
    }
    return 0;
}

int rig_tear_down(void **state)
{
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        if (!rig.clients[i].closed)
            rig_close(i, REQUEST_CLIENT_DROPPED);
    assert_int_equal(rig.engine.requests, 0);
    engine_destroy(&rig.engine);
    assert_true(agenda_next(&rig.world.agenda) == NEVER);
    return 0;
}

uint64_t rig_now(void)
{
    return rig.world.agenda.now;
}

void rig_pass(uint64_t duration)
{
    struct agenda *agenda = &rig.world.agenda;
    uint64_t end = agenda->now + duration;
    while (agenda->now < end)
        agenda_advance(agenda, earlier(end, later(agenda_next(agenda), agenda->now)));
}

void rig_confirm(void)
{
    lease_confirm(&rig.lease, rig_now() + RIG_VALIDITY);
}

static struct order completed(struct order order)
{
    static const struct span name = {"a", 1};
    order.backend = "";
    if (!order.names) {
        order.names = &name;
        order.name_count = 1;
    }
    order.wait_ms = order.wait_ms == RIG_TRY ? 0
                    : order.wait_ms          ? order.wait_ms
                                             : DLOCK_WAIT_FOREVER;
    return order;
}

struct told *rig_acquire(size_t client, uint64_t id, struct order order)
{
    struct told *told = &rig.clients[client].told[id];
    order = completed(order);
    int code = hold_acquire(&rig.clients[client].session, id, &order, NULL);
    if (code)
        told->failure = code;
    return told;
}

int rig_claim(size_t client, uint64_t id, const struct told *hold, uint32_t attempt)
{
    struct order order = completed((struct order){0});
    struct claim proof = {
        {hold->ticket, hold->ticket_size}, attempt, hold->valid_until, hold->limit};
    return hold_claim(&rig.clients[client].session, id, &order, &proof, NULL);
}

int rig_release(size_t client, uint64_t id)
{
    return hold_release(&rig.clients[client].session, id, true, NULL);
}

void rig_close(size_t client, enum request_end why)
{
    rig.clients[client].closed = true;
    session_close(&rig.clients[client].session, why);
}

void rig_grant(size_t entry, uint64_t number)
{
    entry_granted(rig.asked[entry].entry, number);
}

void rig_close_entry(size_t entry, int code)
{
    dlock_error outcome;
    error_set(&outcome, code, "the rig closed it");
    struct entry *closing = rig.asked[entry].entry;
    rig.asked[entry].entry = NULL;
    entry_closed(closing, code ? &outcome : NULL);
}
