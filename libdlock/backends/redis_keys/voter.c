/* All that is ready in a turn leaves in one write: as one script call, or in a Cluster, where a
 * call cannot span slots, as a call for each key. */
#include "backends/redis_keys/keys.h"
#include "backends/redlock/redlock.h"

#include <stdlib.h>
#include <string.h>

enum {
    BATCH_SIZE = 128,
    /* Few renewals are in flight at once, so that a great many of them delay no acquire. */
    RENEWAL_WINDOW = 512,
    URGENT_WINDOW = 4096,
    SLOTS_SAMPLED = 16
};

struct key_call {
    struct list link;
    struct voter *voter;
    struct redis_conn *conn;
    uint64_t sent_at, generation;
    unsigned slot;
    bool renews;
    size_t count;
    struct sent_op ops[];
};

static void flush(struct task *task);

static void flush_soon(struct voter *voter)
{
    task_defer(keys_agenda(voter->keys), &voter->flush, flush);
}

/* Queues */

static enum key_op next_op(const struct ballot *ballot)
{
    enum key_op store = keys_by_majority(ballot->place->keys) ? KEY_RESTORE : KEY_STORE;
    switch (ballot->place->phase) {
    case PHASE_WAITING:
        return KEY_UNDO;
    case PHASE_TAKING:
        return KEY_TAKE;
    case PHASE_STAMPING:
        return store;
    case PHASE_CLAIMING:
        return KEY_CLAIM;
    case PHASE_HELD:
        return ballot->outdated ? store : KEY_RENEW;
    default:
        return KEY_RELEASE;
    }
}

static void enqueue(struct ballot *ballot, struct list *queue)
{
    ballot->place->references += !list_linked(&ballot->link);
    list_remove(&ballot->link);
    list_append(queue, &ballot->link);
}

void ballot_send(struct ballot *ballot)
{
    struct voter *voter = ballot_voter(ballot);
    enqueue(ballot, next_op(ballot) == KEY_RENEW ? &voter->renewals : &voter->urgent);
    flush_soon(voter);
}

void ballot_withdraw(struct ballot *ballot)
{
    if (!list_linked(&ballot->link))
        return;
    list_remove(&ballot->link);
    key_place_put(ballot->place);
}

static void resume(struct voter *voter)
{
    timer_stop(keys_agenda(voter->keys), &voter->pause);
    list_splice(&voter->stalled, &voter->urgent);
    list_splice(&voter->urgent, &voter->stalled);
    flush_soon(voter);
}

static void on_pause_over(struct timer *timer)
{
    resume(container_of(timer, struct voter, pause));
}

static void resume_later(struct voter *voter)
{
    struct backend *backend = &voter->keys->backend;
    if (!timer_running(&voter->pause))
        timer_start(keys_agenda(voter->keys), &voter->pause,
                    keys_now(voter->keys) + world_backoff(backend->world, voter->failures++,
                                                          2 * MILLISECOND, backend->lease_us / 20),
                    on_pause_over);
}

/* Sets the op aside for later, unless it is out of date or its place gives up. */
static void retry(struct voter *voter, const struct sent_op *op, const dlock_error *error)
{
    if (!key_place_fail(op, error))
        return;
    op->ballot->outdated |= op->kind == KEY_STORE || op->kind == KEY_RESTORE;
    enqueue(op->ballot, &voter->stalled);
    resume_later(voter);
}

/* Replies */

static void set_trouble(struct voter *voter, const dlock_error *trouble)
{
    if (trouble->code != DLOCK_UNAVAILABLE && trouble->code != voter->trouble.code)
        backend_log(&voter->keys->backend, DLOCK_LOG_ERROR, "%s", trouble->message);
    voter->trouble = *trouble;
}

static void fail_call(struct key_call *call, const dlock_error *error)
{
    for (size_t i = 0; i < call->count; i++)
        retry(call->voter, &call->ops[i], error);
    if (call->count == 0) {
        call->voter->ping_stalled = true;
        resume_later(call->voter);
    }
}

/* The call may have run, or may yet. */
static void doubt_call(struct key_call *call)
{
    struct voter *voter = call->voter;
    voter->generation = later(voter->generation, call->generation + 1);
    for (size_t i = 0; i < call->count; i++) {
        const struct sent_op *op = &call->ops[i];
        op->ballot->doubted |= op->kind == KEY_TAKE || op->kind == KEY_RESTORE;
        op->ballot->repeated |= op->kind == KEY_RELEASE;
    }
    fail_call(call, &(dlock_error){.code = DLOCK_UNAVAILABLE});
}

static void take_error(struct key_call *call, const redisReply *reply)
{
    struct voter *voter = call->voter;
    dlock_error error;
    redis_explain(reply, redis_conn_name(call->conn), &error);
    enum redis_detour detour = redis_detour(voter->topology, call->conn, call->slot, reply);
    if (detour == REDIS_ASK && call->count > 0)
        call->ops[0].ballot->importing = true;
    if (detour == REDIS_NO_DETOUR || !voter_in_cluster(voter))
        set_trouble(voter, &error);
    fail_call(call, &error);
}

static void take_verdicts(struct key_call *call, const redisReply *reply)
{
    struct voter *voter = call->voter;
    struct keys *keys = voter->keys;
    voter->trouble.code = DLOCK_OK;
    voter->failures = 0;
    voter->heard_at = later(voter->heard_at, call->sent_at);
    renewal_check_soon(keys);
    for (size_t i = 0; i < call->count; i++) {
        uint64_t verdict = redis_number(redis_at(reply, KEYS_VERDICTS + 2 * i));
        const redisReply *detail = redis_at(reply, KEYS_VERDICTS + 2 * i + 1);
        bool bad_number = call->ops[i].kind == KEY_TAKE && verdict == KEY_OURS &&
                          redis_number(detail) - 1 >= GRANT_NUMBER_LIMIT - 1;
        dlock_error error;
        if (verdict != KEY_UNHEARD && verdict < KEY_FAILED && !bad_number) {
            key_place_hear(&call->ops[i], call->sent_at, (enum key_verdict)verdict, detail);
        } else {
            redis_explain(detail, redis_conn_name(call->conn), &error);
            retry(voter, &call->ops[i], &error);
        }
    }
}

static void free_call(struct key_call *call)
{
    for (size_t i = 0; i < call->count; i++)
        key_place_put(call->ops[i].ballot->place);
    call->voter->in_flight[call->renews] -= call->count;
    list_remove(&call->link);
    free(call);
}

static void on_reply(void *context, const redisReply *reply)
{
    struct key_call *call = context;
    struct voter *voter = call->voter;
    struct keys *keys = voter->keys;
    dlock_error error;
    if (!reply) {
        doubt_call(call);
    } else if (redis_count(reply) == 0) {
        take_error(call, reply);
    } else if (redlock_vet(voter, call->conn, reply, &error)) {
        set_trouble(voter, &error);
        fail_call(call, &error);
    } else {
        backend_count_trip(&keys->backend, call->sent_at);
        take_verdicts(call, reply);
    }
    free_call(call);
    flush_soon(voter);
}

/* Calls */

static void add_argument(struct redis_command *command, const struct sent_op *op)
{
    const struct key_place *place = op->ballot->place;
    const uint64_t numbers[] = {place->round, place->attempt, place->number};
    char text[ENTRY_ID_SIZE + 3 * (1 + DECIMAL_SIZE_MAX) + 1 + ENTRY_INFO_MAX];
    char *end = mempcpy(text, place->id, ENTRY_ID_SIZE);
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        *end++ = ' ';
        end += redis_decimal(end, numbers[i]);
    }
    *end++ = ' ';
    if (op->kind != KEY_RENEW && op->kind != KEY_UNDO && op->kind != KEY_RELEASE)
        end += entry_info(place->entry, end);
    redis_add(command, text, (size_t)(end - text));
}

/* While a slot migrates, a call with several keys is put off. A holder cannot wait for that. */
static bool needs_own_keys(const struct key_call *call)
{
    if (!voter_in_cluster(call->voter))
        return true;
    const struct sent_op *op = call->ops;
    return call->count > 0 && (op->phase == PHASE_TAKING || op->phase == PHASE_STAMPING ||
                               (op->ballot->doubted && !op->ballot->place->granted));
}

static void send_call(struct key_call *call)
{
    struct voter *voter = call->voter;
    struct keys *keys = voter->keys;
    struct redis_command *command = &keys->command;
    bool own_keys = needs_own_keys(call);
    bool doubted = false;
    char kinds[BATCH_SIZE];
    redis_add_number(command, call->count + (own_keys ? keys_own_count(keys) : 0));
    for (size_t i = 0; i < call->count; i++) {
        redis_add_text(command, call->ops[i].ballot->place->name);
        kinds[i] = (char)call->ops[i].kind;
        doubted |= call->ops[i].ballot->doubted;
    }
    if (own_keys)
        keys_add_own(voter, call->slot);
    keys_add_settings(voter);
    redis_add(command, kinds, call->count);
    redis_add_number(command, voter->generation);
    redis_add_number(command, doubted);
    redis_add_number(command, keys->highest_number);
    for (size_t i = 0; i < call->count; i++)
        add_argument(command, &call->ops[i]);
    list_append(&voter->calls, &call->link);
    voter->in_flight[call->renews] += call->count;
    redis_eval(call->conn, &keys->operate, command, on_reply, call);
}

static struct key_call *new_call(struct voter *voter, size_t room, unsigned slot)
{
    struct key_call *call = malloc(sizeof *call + room * sizeof(struct sent_op));
    if (call)
        *call = (struct key_call){.voter = voter,
                                  .sent_at = keys_now(voter->keys),
                                  .generation = voter->generation,
                                  .slot = slot};
    return call;
}

/* The queue's reference to the place passes to the op. */
static struct sent_op pop_op(struct list *queue)
{
    struct ballot *ballot = container_of(list_pop(queue), struct ballot, link);
    return (struct sent_op){ballot, ballot->place->round, ballot->place->phase,
                            (uint8_t)next_op(ballot)};
}

static struct redis_conn *route(struct voter *voter, unsigned slot, dlock_error *why)
{
    struct redis_conn *conn = redis_primary(voter->topology, slot, why);
    if (!conn) {
        redlock_note_unreachable(voter, why);
    } else if (redlock_vet_connection(voter, conn, why)) {
        set_trouble(voter, why);
        return NULL;
    }
    return conn;
}

static void send_batch(struct voter *voter, struct list *queue)
{
    struct ballot *first = container_of(queue->next, struct ballot, link);
    size_t room = voter_in_cluster(voter) ? 1 : BATCH_SIZE;
    dlock_error why;
    struct key_call *call = new_call(voter, room, keys_slot(voter, first->place->name));
    if (!call)
        error_no_memory(&why);
    else if (!first->importing || !(call->conn = redis_importer(voter->topology, call->slot)))
        call->conn = route(voter, call->slot, &why);
    first->importing = false;
    if (!call || !call->conn) {
        struct sent_op op = pop_op(queue);
        retry(voter, &op, &why);
        key_place_put(op.ballot->place);
        free(call);
        return;
    }
    call->renews = queue == &voter->renewals;
    while (call->count < room && !list_empty(queue)) {
        struct sent_op op = pop_op(queue);
        op.ballot->touched |= op.kind == KEY_TAKE || op.kind == KEY_RESTORE;
        op.ballot->outdated = false;
        call->ops[call->count++] = op;
    }
    send_call(call);
}

/* In a Cluster, any primary will do to show that the lease may go on. */
static void send_ping(struct voter *voter)
{
    struct key_call *call = new_call(voter, 0, 0);
    dlock_error why;
    for (unsigned i = 0; call && !call->conn && i < SLOTS_SAMPLED; i++)
        call->conn =
            route(voter, ++voter->pings * (REDIS_SLOTS / SLOTS_SAMPLED) % REDIS_SLOTS, &why);
    if (call && call->conn) {
        redis_conn_recheck(call->conn);
        send_call(call);
    } else {
        free(call);
        voter->ping_stalled = true;
        resume_later(voter);
    }
}

static void flush(struct task *task)
{
    struct voter *voter = container_of(task, struct voter, flush);
    while (!list_empty(&voter->urgent) && voter->in_flight[0] < URGENT_WINDOW)
        send_batch(voter, &voter->urgent);
    while (!list_empty(&voter->renewals) && voter->in_flight[1] < RENEWAL_WINDOW)
        send_batch(voter, &voter->renewals);
    if (voter->wants_ping || (voter->ping_stalled && !timer_running(&voter->pause))) {
        voter->wants_ping = voter->ping_stalled = false;
        send_ping(voter);
    }
    keys_check_stop(voter->keys);
}

/* The interface */

void voter_ping(struct voter *voter)
{
    voter->wants_ping = true;
    flush_soon(voter);
}

bool voter_idle(const struct voter *voter)
{
    return list_empty(&voter->urgent) && voter->in_flight[0] == 0;
}

int voter_obstacle(struct voter *voter, const char *name, dlock_error *error)
{
    unsigned samples = !name && voter_in_cluster(voter) ? SLOTS_SAMPLED : 1;
    for (unsigned i = 0; i < samples; i++) {
        unsigned slot = name ? keys_slot(voter, name) : i * (REDIS_SLOTS / SLOTS_SAMPLED);
        if (!redis_primary(voter->topology, slot, error))
            return error->code;
    }
    if (voter->trouble.code)
        return error_copy(error, &voter->trouble);
    if (!voter->heard_at)
        return error_set(error, DLOCK_UNAVAILABLE, "Redis at %s has not answered yet",
                         voter->address.display);
    return DLOCK_OK;
}

static void on_topology_changed(void *context)
{
    struct voter *voter = context;
    voter->ping_stalled = true;
    resume(voter);
}

bool voter_open(struct voter *voter, struct keys *keys, struct io *io, size_t index)
{
    voter->keys = keys;
    voter->address = *keys->address;
    if (keys_by_majority(keys)) {
        voter->address.scheme = SCHEME_REDIS;
        voter->address.hosts[0] = keys->address->hosts[index];
        voter->address.host_count = 1;
    }
    voter->site = (struct redis_site){&keys->backend, io, &voter->address};
    list_init(&voter->urgent);
    list_init(&voter->renewals);
    list_init(&voter->stalled);
    list_init(&voter->calls);
    voter->topology = redis_topology_open(&voter->site, on_topology_changed, voter);
    return voter->topology != NULL;
}

void voter_close(struct voter *voter)
{
    redis_topology_close(voter->topology);
    list_each_safe(node, &voter->calls)
        free_call(container_of(node, struct key_call, link));
    list_splice(&voter->stalled, &voter->urgent);
    list_splice(&voter->stalled, &voter->renewals);
    for (struct list *node; (node = list_pop(&voter->stalled));)
        key_place_put(container_of(node, struct ballot, link)->place);
    task_cancel(&voter->flush);
    timer_stop(keys_agenda(voter->keys), &voter->pause);
}
