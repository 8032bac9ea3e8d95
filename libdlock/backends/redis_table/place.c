/* A place says what it wants, not what it has sent, so work that is put back after a loss comes out
 * right whatever has happened to the entry since. At most one request of an entry is in flight:
 * otherwise a refusal of the first could close an entry that the second goes on to create. */
#include "backends/redis_table/table.h"

#include <string.h>

static struct place *place_at(struct list *node)
{
    return container_of(node, struct place, link);
}

void place_enqueue(struct place *place)
{
    struct table *table = place->table;
    struct list *list = &table->requests;
    if (place->releasing && !place->sent && !place->wants_claim)
        list = &table->withdrawn;
    else if (place->releasing || place->wants_claim)
        list = &table->urgent;
    list_remove(&place->link);
    list_append(list, &place->link);
    table_flush_soon(table);
}

void place_join(struct table *table, struct place *place)
{
    place->table = table;
    lease_adopt(&table->lease, place->entry);
    place_enqueue(place);
}

static void mark_unclaimed(struct place *place, bool unclaimed)
{
    place->table->unclaimed += (size_t)unclaimed - (size_t)place->unclaimed;
    place->unclaimed = unclaimed;
}

void place_release(struct place *place)
{
    place->releasing = true;
    if (!place->table)
        return;
    vigil_leave(place);
    mark_unclaimed(place, false);
    if (place->granted) /* The script lets its owner release an entry of an earlier epoch. */
        place->wants_claim = false;
    place_enqueue(place);
}

void place_ask_again(struct place *place)
{
    if (place->granted || place->releasing || place->entry->number)
        return;
    place->wants_ask = true;
    if (!place->asking && !list_linked(&place->link))
        place_enqueue(place);
}

void place_detach(struct place *place)
{
    struct table *table = place->table;
    list_remove(&place->link);
    if (!table)
        return;
    vigil_leave(place);
    mark_unclaimed(place, false);
    for (size_t i = 0; place->in_flight > 0 && i < table->call_count; i++) {
        struct call *call = table_call(table, i);
        for (struct op *op = call->ops; op < call->ops + call->count; op++) {
            if (op->place == place) {
                op->place = NULL;
                place->in_flight--;
            }
        }
    }
    place->table = NULL;
}

void place_close(struct place *place, const dlock_error *outcome)
{
    place_detach(place);
    entry_closed(place->entry, outcome);
}

void places_refuse(struct list *places, const dlock_error *refusal)
{
    struct list doomed;
    list_init(&doomed);
    list_each_safe(node, places) {
        if (!place_at(node)->sent && !place_at(node)->wants_claim) {
            list_remove(node);
            list_append(&doomed, node);
        }
    }
    for (struct list *node; (node = list_pop(&doomed));)
        place_close(place_at(node), place_at(node)->releasing ? NULL : refusal);
}

void places_restart(struct table *table)
{
    list_each(node, &table->lease.entries) {
        struct place *place = container_of(node, struct entry, lease_link)->state;
        if (place->granted && !place->releasing) {
            place->wants_claim = true;
            mark_unclaimed(place, true);
        } else if (!place->releasing && !place->wants_claim) {
            vigil_leave(place);
            place->wants_ask = true;
        }
        place_enqueue(place);
    }
}

/* Sending */

static bool is_request(enum op_kind kind)
{
    return kind == OP_ACQUIRE || kind == OP_TRY || kind == OP_REQUEST;
}

static void add_op(struct call *call, struct place *place, enum op_kind kind)
{
    call->ops[call->count++] = (struct op){.kind = kind, .place = place};
    place->in_flight++;
    place->wants_describe = false;
}

static enum op_kind request_kind(const struct terms *terms)
{
    if (terms->shared || terms->min_hold_ms)
        return OP_REQUEST;
    return terms->try_only ? OP_TRY : OP_ACQUIRE;
}

static void add_ops(struct call *call, struct place *place)
{
    const struct terms *terms = &place->entry->terms;
    if (place->wants_claim) {
        place->wants_claim = false;
        place->sent++;
        add_op(call, place, OP_CLAIM);
    }
    if (place->releasing) {
        add_op(call, place, terms->min_hold_ms ? OP_VACATE : OP_RELEASE);
    } else if (place->wants_ask && !place->asking && !place->granted) {
        place->wants_ask = false;
        place->asking = true;
        place->sent++;
        add_op(call, place, request_kind(terms));
    } else if (place->wants_describe) {
        add_op(call, place, OP_DESCRIBE);
    }
}

void places_fill(struct table *table, struct call *call)
{
    while (call->count + 2 <= BATCH_MAX) {
        struct list *node = list_pop(&table->urgent);
        if (!node && !table->in_grace)
            node = list_pop(&table->requests);
        if (!node)
            return;
        add_ops(call, place_at(node));
    }
}

static char *put_number(char *at, uint64_t number)
{
    at += redis_decimal(at, number);
    *at = ' ';
    return at + 1;
}

void place_add_argument(struct redis_command *command, const struct op *op)
{
    const struct entry *entry = op->place->entry;
    const struct table *table = op->place->table;
    char argument[ENTRY_ID_SIZE + LEASE_ID_SIZE + 4 * (DECIMAL_SIZE_MAX + 1) + ENTRY_INFO_MAX];
    char *at = mempcpy(argument, entry->id, ENTRY_ID_SIZE);
    at = mempcpy(at, table_lease_id(table), LEASE_ID_SIZE);
    if (op->kind == OP_REQUEST) {
        at = put_number(at, entry->terms.try_only);
        at = put_number(at, entry->terms.shared);
        at = put_number(at, entry->terms.permits);
        at = put_number(at, entry->terms.min_hold_ms);
    } else if (op->kind == OP_CLAIM) {
        at = put_number(at, entry->number);
        at = put_number(at, entry->attempt);
        at = put_number(at, time_until(entry->keep_until, table_agenda(table)->now));
    }
    if (op->kind != OP_RELEASE && op->kind != OP_VACATE)
        at += entry_info(entry, at);
    redis_add(command, argument, (size_t)(at - argument));
}

/* Answers */

static struct place *take_place(struct op *op)
{
    struct place *place = op->place;
    op->place = NULL;
    place->in_flight--;
    if (is_request(op->kind))
        place->asking = false;
    return place;
}

struct place *place_retract(struct op *op, bool may_have_run)
{
    struct place *place = take_place(op);
    if (is_request(op->kind) || op->kind == OP_CLAIM) {
        place->sent -= !may_have_run;
        place->wants_ask = op->kind != OP_CLAIM;
        place->wants_claim = op->kind == OP_CLAIM;
    } else if (op->kind == OP_DESCRIBE) {
        place->wants_describe = true;
    } else {
        place->release_in_doubt |= may_have_run;
    }
    return place;
}

void place_grant(struct place *place, uint64_t number)
{
    if (place->granted || place->releasing || number == 0 || number >= GRANT_NUMBER_LIMIT)
        return;
    place->granted = true;
    place->table->highest_number = later(place->table->highest_number, number);
    vigil_leave(place);
    entry_granted(place->entry, number);
}

static void close_with_verdict(struct place *place, struct verdict verdict)
{
    const struct entry *entry = place->entry;
    dlock_error outcome;
    if (verdict.kind == VERDICT_BUSY)
        error_set(&outcome, DLOCK_BUSY,
                  "'%.200s' is held by someone else: try later, or wait for it", entry->name);
    else if (verdict.kind == VERDICT_PERMITS && verdict.first == 0)
        error_set(&outcome, DLOCK_INVALID,
                  "'%.200s' is in use as a read lock, with no permits: ask for it in the same way",
                  entry->name);
    else if (verdict.kind == VERDICT_PERMITS)
        error_set(&outcome, DLOCK_INVALID,
                  "'%.200s' is in use with %u permits: all its callers must give the same number",
                  entry->name, (unsigned)verdict.first);
    else if (verdict.kind == VERDICT_FULL)
        error_set(&outcome, DLOCK_LIMIT,
                  "Redis is out of memory, and takes no new locks: free some, or raise maxmemory");
    else if (place->unclaimed)
        error_set(&outcome, DLOCK_LOST, "Redis lost '%.200s' in a restart or failover",
                  entry->name);
    else
        error_set(
            &outcome, DLOCK_LOST,
            "Redis no longer has this hold of '%.200s': it lapsed, or was broken or taken over",
            entry->name);
    place_close(place, &outcome);
}

static void take_release(struct place *place, struct verdict verdict)
{
    if (verdict.first)
        vigil_follow_up(place->table, place->entry->name);
    /* After a lost reply, a missing entry is most likely the first release's doing. */
    bool held = place->granted || place->entry->number;
    if (verdict.kind == VERDICT_LOST && held && !place->release_in_doubt)
        close_with_verdict(place, verdict);
    else
        place_close(place, NULL);
}

static void take_grant(struct place *place, struct verdict verdict)
{
    mark_unclaimed(place, false);
    if (place->waiter)
        vigil_ask_more(place);
    place_grant(place, verdict.first);
    if (verdict.second && place->granted)
        entry_revoked(place->entry, "broken by an operator");
}

static void take_queued(struct place *place, uint64_t patience)
{
    if (!vigil_join(place, patience))
        place->wants_ask = true; /* For want of memory, it polls. */
    if (place->wants_ask && !list_linked(&place->link))
        place_enqueue(place);
    entry_queued(place->entry);
}

static void take_postponement(struct place *place, enum verdict_kind kind)
{
    place->sent--;
    place->wants_ask = true;
    place_enqueue(place);
    if (kind == VERDICT_UNVOUCHED) {
        list_remove(&place->link);
        list_append(&place->table->unvouched, &place->link);
    }
}

void place_take_verdict(struct op *op, struct verdict verdict)
{
    struct place *place = take_place(op);
    if (op->kind == OP_RELEASE || op->kind == OP_VACATE) {
        take_release(place, verdict);
        return;
    }
    if (op->kind == OP_DESCRIBE || place->releasing || (place->granted && op->kind != OP_CLAIM))
        return;
    if (verdict.kind == VERDICT_GRANTED)
        take_grant(place, verdict);
    else if (verdict.kind == VERDICT_QUEUED)
        take_queued(place, verdict.first);
    else if (verdict.kind == VERDICT_AGAIN || verdict.kind == VERDICT_UNVOUCHED)
        take_postponement(place, verdict.kind);
    else
        close_with_verdict(place, verdict);
}
