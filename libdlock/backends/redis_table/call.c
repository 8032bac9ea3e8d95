/* Calls to the script. Several may be in flight, each naming the turn that it follows, so the
 * server runs them in order or not at all. After any failure all of them are given up, and their
 * work goes into a call with a higher turn, after which the old ones are refused. */
#include "backends/redis_table/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Work that finds a few calls in flight waits and gathers into a larger batch, which is cheaper for
 * the server. The rest of the room is for renewals, so they never queue behind a flood. */
enum { CALLS_FOR_ANY_WORK = 3, CALLS_FOR_FULL_BATCHES = 6 };

/* Routes */

struct redis_conn *table_route(struct table *table)
{
    struct redis_topology *topology = table->owner->topology;
    struct redis_conn *conn = table->importing ? redis_importer(topology, table->slot) : NULL;
    return conn ? conn : redis_primary(topology, table->slot, NULL);
}

enum redis_detour table_detour(struct table *table, struct redis_conn *from,
                               const redisReply *reply)
{
    enum redis_detour detour = redis_detour(table->owner->topology, from, table->slot, reply);
    if (detour != REDIS_NO_DETOUR)
        table->importing = detour == REDIS_ASK;
    return detour;
}

/* Failures */

static void retract_ops(struct table *table, struct call *call, bool may_have_run)
{
    for (size_t i = call->count; i-- > 0;) {
        struct op *op = &call->ops[i];
        if (op->vigil)
            vigil_take_verdict(op, NULL);
        if (!op->place)
            continue;
        struct place *place = place_retract(op, may_have_run);
        bool urgent = place->releasing || place->wants_claim;
        list_remove(&place->link);
        list_append((urgent ? &table->urgent : &table->requests)->next, &place->link);
    }
    call->count = 0;
}

void table_retract_calls(struct table *table)
{
    if (table->call_count > 0)
        redis_forget(table->conn, table);
    for (; table->call_count > 0; table->call_count--) {
        struct call *call = table_call(table, table->call_count - 1);
        retract_ops(table, call, true);
        table->wants_renewal |= call->action == ACTION_OPEN || call->action == ACTION_RENEW;
        if (call->action == ACTION_CLOSE)
            table_end(table);
    }
    table->chained = false;
    table->wants_peek = true;
    vigils_refresh(table); /* The lost replies may have carried grants. */
    table_flush_soon(table);
}

static void on_pause_over(struct timer *timer)
{
    table_flush_soon(container_of(timer, struct table, pause));
}

/* The first failure in a row is usually a redirect, and costs no pause. */
static void pause_calls(struct table *table)
{
    struct backend *backend = &table->owner->backend;
    if (table->failures++ == 0)
        return;
    uint64_t longest = earlier(backend->lease_us / (is_refusal(&table->trouble) ? 10 : 40), SECOND);
    uint64_t pause = world_backoff(backend->world, table->failures, MILLISECOND / 2, longest);
    timer_start(table_agenda(table), &table->pause, table_agenda(table)->now + pause,
                on_pause_over);
}

int table_explain(struct redis_table *owner, const char *server, const redisReply *reply,
                  dlock_error *error)
{
    const struct address *address = owner->site.address;
    struct span status = redis_span(redis_at(reply, REPLY_STATUS));
    const redisReply *other = redis_at(reply, REPLY_ANSWER);
    uint64_t format = redis_number(redis_at(reply, REPLY_HEADER));
    if (span_is(status, "format") && format > 1)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "the locks at %s are stored in format %" PRIu64 ", which is newer than "
                         "this dlock's format 1: upgrade dlock on this host",
                         server, format);
    if (span_is(status, "format"))
        return error_set(
            error, DLOCK_INVALID,
            "Redis at %s has other data at dlock's key: choose another namespace=", server);
    if (span_is(status, "blind"))
        return error_set(error, DLOCK_DENIED,
                         "Redis at %s does not show dlock its INFO, so a restart or failover could "
                         "give a lock to two holders: give the user the right +info, or accept "
                         "that with failover=unsafe",
                         server);
    if (span_is(status, "conflict"))
        return error_set(error, DLOCK_INVALID,
                         "others at %s use lease=%gs and max_lease=%gs, but this URL has lease=%gs "
                         "and max_lease=%gs: no lease may exceed anyone's max_lease, so use their "
                         "settings, or first raise max_lease= everywhere",
                         server, (double)redis_number(redis_at(other, 0)) / SECOND,
                         (double)redis_number(redis_at(other, 1)) / SECOND,
                         (double)address->lease_us / SECOND,
                         (double)address->max_lease_us / SECOND);
    return redis_explain(reply, server, error);
}

static void note_trouble(struct table *table, const redisReply *reply)
{
    struct redis_table *owner = table->owner;
    dlock_error trouble;
    table_explain(owner, redis_conn_name(table->conn), reply, &trouble);
    bool known = false;
    for (size_t i = 0; i < owner->table_count; i++)
        known |= owner->tables[i].trouble.code == trouble.code;
    if (!known)
        backend_log(&owner->backend, is_refusal(&trouble) ? DLOCK_LOG_ERROR : DLOCK_LOG_WARNING,
                    "%s", trouble.message);
    table->trouble = trouble;
}

/* An ASK from the primary that a poll has just named is its word that the table is on the importer,
 * so the renewal may follow it. Otherwise holds would be lost whenever a slot takes long to move.
 */
static void take_error(struct table *table, struct call *call, const redisReply *reply)
{
    struct vouch vouch = call->vouch;
    bool polled = table->owner->polls && vouch.asked_at && !table->importing;
    enum redis_detour detour = table_detour(table, table->conn, reply);
    if (detour != REDIS_MOVED && detour != REDIS_ASK)
        note_trouble(table, reply);
    /* A script that fails may have got halfway, unless it was refused its very lease. */
    bool never_let_in = !table->tenure.opened && is_refusal(&table->trouble);
    retract_ops(table, call, detour == REDIS_NO_DETOUR && !never_let_in);
    table_retract_calls(table);
    if (detour == REDIS_ASK && polled)
        table_flush(table, &vouch);
    else
        pause_calls(table);
}

static void take_refusal(struct table *table, struct call *call, const redisReply *reply)
{
    struct span status = redis_span(redis_at(reply, REPLY_STATUS));
    bool passing = span_is(status, "epoch") || span_is(status, "order") || span_is(status, "gone");
    if (!passing)
        note_trouble(table, reply);
    retract_ops(table, call, false);
    table_retract_calls(table);
    if (redis_count(reply) > REPLY_ANSWER && tenure_observe(table, reply))
        return;
    pause_calls(table);
    if (span_is(status, "gone")) {
        dlock_error cause;
        error_set(&cause, DLOCK_LOST, "Redis has ended the lease, which was not renewed in time");
        lease_lose(&table->lease, &cause);
    }
}

/* Replies */

/* `lines` holds "INDEX KIND FIRST SECOND" for some of the ops, in order. */
static struct verdict next_verdict(struct span *lines, size_t index, const struct op *op,
                                   uint64_t number)
{
    if (span_number(*lines) != index + 1)
        return op->kind == OP_RELEASE ? (struct verdict){.kind = VERDICT_DONE}
                                      : (struct verdict){VERDICT_GRANTED, number, 0};
    struct span line = span_cut(lines, '\n');
    span_cut(&line, ' ');
    struct span kind = span_cut(&line, ' ');
    uint64_t first = span_number(span_cut(&line, ' '));
    return (struct verdict){kind.size ? (enum verdict_kind)kind.bytes[0] : VERDICT_AGAIN, first,
                            span_number(line)};
}

static void take_verdicts(struct call *call, struct span lines, uint64_t number)
{
    for (size_t i = 0; i < call->count; i++) {
        struct op *op = &call->ops[i];
        struct verdict verdict = next_verdict(&lines, i, op, number);
        if (op->vigil)
            vigil_take_verdict(op, &verdict);
        else if (op->place)
            place_take_verdict(op, verdict);
    }
}

static void on_sweep_due(struct timer *timer)
{
    struct table *table = container_of(timer, struct table, sweep);
    table->wants_sweep = true;
    table_flush_soon(table);
}

static void finish_action(struct table *table, const struct call *call, const redisReply *reply)
{
    struct backend *backend = &table->owner->backend;
    uint64_t posted = redis_number(redis_at(reply, REPLY_POSTED));
    news_expect(table, posted);
    if (call->action == ACTION_OPEN || call->action == ACTION_RENEW) {
        table->tenure.deadline = call->vouch.asked_at + backend->lease_us - backend_margin(backend);
        table->tenure.posted_at_renewal = posted;
        list_splice(&table->requests, &table->unvouched);
    } else if (call->action == ACTION_CLOSE) {
        table_end(table);
    }
    if (strchr(redis_text(redis_at(reply, REPLY_FLAGS)), 's'))
        timer_start(table_agenda(table), &table->sweep, table_agenda(table)->now + 2 * MILLISECOND,
                    on_sweep_due);
}

static void take_success(struct table *table, struct call *call, const redisReply *reply)
{
    table->failures = 0;
    table->trouble.code = DLOCK_OK;
    table->tenure.known_turn = call->turn;
    table->tenure.opened = true;
    if (reply->type == REDIS_REPLY_INTEGER) {
        take_verdicts(call, span_of(""), redis_number(reply));
    } else {
        tenure_observe(table, reply);
        take_verdicts(call, redis_span(redis_at(reply, REPLY_VERDICTS)),
                      redis_number(redis_at(reply, REPLY_NUMBER)));
        news_read(table, redis_span(redis_at(reply, REPLY_NEWS)));
        if (call->action != ACTION_NONE)
            finish_action(table, call, reply);
    }
    table->first_call = (table->first_call + 1) % CALLS_MAX;
    table->call_count--;
    tenure_extend(table);
    table_flush_soon(table);
}

static bool succeeded(const struct table *table, const redisReply *reply)
{
    return reply->type == REDIS_REPLY_INTEGER ||
           (span_is(redis_span(redis_at(reply, REPLY_STATUS)), "ok") &&
            span_is(redis_span(redis_at(reply, REPLY_EPOCH)), table->epoch));
}

static void on_reply(void *context, const redisReply *reply)
{
    struct table *table = context;
    struct call *call = table_call(table, 0);
    if (!reply) {
        table_retract_calls(table);
        return;
    }
    backend_count_trip(&table->owner->backend, call->sent_at);
    if (succeeded(table, reply))
        take_success(table, call, reply);
    else if (redis_failed(reply))
        take_error(table, call, reply);
    else
        take_refusal(table, call, reply);
}

/* Sending */

void table_begin_command(struct table *table, const char *after, uint64_t turn, const char *kinds,
                         const char *control)
{
    struct redis_command *command = &table->owner->command;
    redis_add_text(command, "1");
    redis_add_text(command, table->key);
    redis_add_text(command, table->header);
    redis_add_text(command, after);
    redis_add_number(command, turn);
    redis_add_text(command, kinds);
    redis_add_text(command, table->owner->settings);
    redis_add_text(command, control);
    redis_add_text(command, table->tenure.turn_field);
}

static void add_operations(struct redis_command *command, const struct call *call)
{
    for (const struct op *op = call->ops; op < call->ops + call->count; op++) {
        const char *name = op->place ? op->place->entry->name : vigil_name(op->vigil);
        char field[1 + NAME_SIZE_MAX] = "n";
        size_t size = strnlen(name, NAME_SIZE_MAX);
        memcpy(field + 1, name, size);
        redis_add(command, field, 1 + size);
    }
    for (const struct op *op = call->ops; op < call->ops + call->count; op++) {
        if (op->place)
            place_add_argument(command, op);
        else
            redis_add_text(command, "");
    }
}

static void send_call(struct table *table, struct call *call)
{
    static const char *const actions[] = {"", "peek", "open", "renew", "sweep", "close"};
    struct tenure *tenure = &table->tenure;
    char kinds[BATCH_MAX + 1], after[DECIMAL_SIZE_MAX + 1] = "", control[128] = "";
    for (size_t i = 0; i < call->count; i++)
        kinds[i] = (char)call->ops[i].kind;
    kinds[call->count] = '\0';
    if (table->chained)
        after[redis_decimal(after, tenure->turn)] = '\0';

    /* Releases alone may run in any order, which saves them a write. With failover=unsafe, though,
     * turns are all that shows when the server has lost one. */
    bool only_releases = call->action == ACTION_NONE && strspn(kinds, "r") == call->count;
    tenure->turn += !only_releases || table->owner->site.address->unsafe_failover;
    call->turn = tenure->turn;
    call->sent_at = table_agenda(table)->now;
    if (call->action != ACTION_NONE)
        (void)snprintf(control, sizeof control,
                       "%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
                       actions[call->action], call->vouch.server_time, call->vouch.reign,
                       table->highest_number, tenure->known_turn, tenure->posted_at_renewal);
    table_begin_command(table, after, call->turn, kinds, control);
    add_operations(&table->owner->command, call);
    redis_eval(table->conn, &table->owner->script, &table->owner->command, on_reply, table);
    table->chained = true;
    table->call_count++;
}

static bool is_long(const struct list *list)
{
    size_t count = 0;
    list_each(node, list)
        if (++count == BATCH_MAX / 2)
            return true;
    return false;
}

static bool may_send_work(const struct table *table)
{
    bool any = !list_empty(&table->urgent) ||
               (!table->in_grace && (!list_empty(&table->requests) || !list_empty(&table->checks)));
    if (!any || table->call_count >= CALLS_FOR_FULL_BATCHES)
        return false;
    return table->call_count < CALLS_FOR_ANY_WORK || is_long(&table->urgent) ||
           (!table->in_grace && is_long(&table->requests));
}

/* False if there is nothing to send. Before the lease is open, calls go one at a time. */
static bool choose_action(const struct table *table, bool may_renew, enum action *action)
{
    bool opened = table->tenure.opened;
    *action = ACTION_NONE;
    if (table->ended || table->call_count >= (opened ? CALLS_MAX : 1))
        return false;
    if (table->wants_close)
        *action = ACTION_CLOSE;
    else if (table->epoch[0] && table->wants_renewal && may_renew)
        *action = opened ? ACTION_RENEW : ACTION_OPEN;
    else if (!table->epoch[0] || (opened && table->wants_peek))
        *action = ACTION_PEEK;
    else if (opened && table->wants_sweep)
        *action = ACTION_SWEEP;
    return *action != ACTION_NONE || (opened && may_send_work(table));
}

static void start_call(struct table *table, enum action action, const struct vouch *vouch)
{
    struct call *call = table_call(table, table->call_count);
    call->action = action;
    call->vouch = (struct vouch){0};
    call->count = 0;
    table->wants_peek = table->wants_close = false;
    table->wants_sweep &= action != ACTION_SWEEP;
    if (action == ACTION_OPEN || action == ACTION_RENEW) {
        table->wants_renewal = false;
        call->vouch = vouch ? *vouch : (struct vouch){.asked_at = table_agenda(table)->now};
        if (!table->tenure.first_open_at)
            table->tenure.first_open_at = call->vouch.asked_at;
    }
    if (table->epoch[0] && action != ACTION_CLOSE && may_send_work(table)) {
        if (!table->in_grace)
            vigils_fill(table, call);
        places_fill(table, call);
    }
    send_call(table, call);
}

/* Entries that need no server to be closed. */
static void close_locally(struct table *table, const dlock_error *trouble)
{
    for (struct list *node; (node = list_pop(&table->withdrawn));)
        place_close(container_of(node, struct place, link), NULL);
    if (is_refusal(trouble))
        places_refuse(&table->requests, trouble);
}

/* Also when idle, so that a new primary's grace period starts at once. */
static void switch_to(struct table *table, struct redis_conn *conn)
{
    table_retract_calls(table);
    table->conn = conn;
}

void table_flush(struct table *table, const struct vouch *vouch)
{
    dlock_error why;
    struct redis_conn *primary = redis_primary(table->owner->topology, table->slot, &why);
    close_locally(table, primary ? &table->trouble : &why);
    if (table->wants_close && !primary)
        table_end(table);
    if (primary && table->conn && primary != table->conn && !table->importing)
        switch_to(table, primary);
    table->wants_peek |= !primary; /* It may come back without its data. */
    bool paused = timer_running(&table->pause) && !vouch && !table->wants_close;
    if (table->ended || paused || !tenure_prepare(table))
        return;

    enum action action;
    while (primary && choose_action(table, vouch || !table->owner->polls, &action)) {
        struct redis_conn *conn = table_route(table);
        if (!conn)
            return;
        if (table->conn && conn != table->conn) {
            switch_to(table, conn);
            choose_action(table, vouch || !table->owner->polls, &action);
        }
        table->conn = conn;
        start_call(table, action, vouch);
    }
    if (table->call_count < (table->tenure.opened ? CALLS_MAX : 1))
        tenure_poll(table);
}

static void flush(struct task *task)
{
    table_flush(container_of(task, struct table, flush), NULL);
}

void table_flush_soon(struct table *table)
{
    task_defer(table_agenda(table), &table->flush, flush);
}
