#include "core/hold_record.h"

#include "core/bounds.h"
#include "core/histogram.h"
#include "core/stake.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static const unsigned successors[] = {
    [HOLD_NEW] = 1 << HOLD_WAITING | 1 << HOLD_CLAIMING | 1 << HOLD_RELEASING,
    [HOLD_WAITING] = 1 << HOLD_HELD | 1 << HOLD_RELEASING,
    [HOLD_CLAIMING] = 1 << HOLD_HELD | 1 << HOLD_LOST | 1 << HOLD_RELEASING,
    [HOLD_HELD] = 1 << HOLD_LOST | 1 << HOLD_RELEASING,
    [HOLD_LOST] = 1 << HOLD_RELEASING,
    [HOLD_RELEASING] = 0,
};

static void count_move(struct hold *hold, enum hold_state state)
{
    dlock_stats *stats = &hold->route->stats;
    uint64_t elapsed = route_now(hold->route) - hold->since;
    stats->waiters += (uint64_t)(state == HOLD_WAITING) - (hold->state == HOLD_WAITING);
    stats->holds += (uint64_t)(state == HOLD_HELD) - (hold->state == HOLD_HELD);
    stats->releasing += state == HOLD_RELEASING;
    stats->losses += state == HOLD_LOST;
    if (hold->state == HOLD_HELD)
        histogram_add(&stats->hold, elapsed);
    if (state == HOLD_HELD && hold->state == HOLD_WAITING) {
        stats->grants++;
        histogram_add(&stats->wait, elapsed);
    } else if (state == HOLD_HELD) {
        stats->claims++;
    }
}

void hold_move(struct hold *hold, enum hold_state state)
{
    assert(successors[hold->state] & 1U << state);
    (void)successors;
    struct route *route = hold->route;
    count_move(hold, state);
    timer_stop(route_agenda(route), &hold->timer);
    hold->state = (uint8_t)state;
    if (state == HOLD_RELEASING) {
        list_remove(&hold->link);
    } else if (state != HOLD_WAITING && !list_linked(&hold->link)) {
        hold->since = route_now(route);
        list_append(&route->holds, &hold->link);
    }
}

static uint16_t *part_indexes(const struct hold *hold)
{
    return (uint16_t *)(hold->parts + hold->name_count);
}

static size_t parts_size(size_t name_count)
{
    return name_count * (sizeof(struct part) + (name_count > 1 ? sizeof(uint16_t) : 0));
}

const char *hold_note(const struct hold *hold)
{
    return hold->terms.has_note ? (const char *)hold->parts + parts_size(hold->name_count) : NULL;
}

static int compare_spans(struct span a, struct span b)
{
    int order = memcmp(a.bytes, b.bytes, earlier(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_names(const void *a, const void *b, void *names)
{
    const struct span *spans = names;
    return compare_spans(spans[*(const uint16_t *)a], spans[*(const uint16_t *)b]);
}

/* Every engine takes names in the order of their bytes, so holds of several cannot deadlock. */
static int add_parts(struct hold *hold, const struct order *order, dlock_error *error)
{
    struct backend *backend = hold->route->backend;
    const uint16_t count = hold->name_count;
    uint16_t sorted[HOLD_NAMES_MAX];
    for (uint16_t i = 0; i < count; i++)
        sorted[i] = i;
    if (count > 1)
        qsort_r(sorted, count, sizeof sorted[0], compare_names, (void *)order->names);

    for (size_t i = 0; i < count; i++) {
        struct span name = order->names[sorted[i]];
        if (i == 0 || compare_spans(name, order->names[sorted[i - 1]]) != 0) {
            struct part *part = &hold->parts[hold->part_count];
            if (!part_init(part, hold, name))
                return error_no_memory(error);
            hold->part_count++;
            int code = backend->ops->check
                           ? backend->ops->check(backend, part_name(part), &hold->terms, error)
                           : DLOCK_OK;
            if (code)
                return code;
        }
        if (count > 1)
            part_indexes(hold)[sorted[i]] = hold->part_count - 1;
    }
    return DLOCK_OK;
}

int hold_new(struct hold **made, struct session *session, const struct order *order,
             dlock_error *error)
{
    struct route *route = NULL;
    int code = order_check(order, error);
    if (code || (code = engine_route(&route, session->engine, order->backend, error)))
        return code;
    size_t note_at = parts_size(order->name_count);
    size_t note_size = order->note.size ? order->note.size + 1 : 0;
    struct hold *hold = calloc(1, sizeof *hold + note_at + note_size);
    if (!hold) {
        error_no_memory(error);
        return DLOCK_LIMIT;
    }
    hold->route = route;
    hold->caller = caller_share(session->caller);
    hold->terms = order_terms(order);
    hold->since = route_now(route);
    hold->margin_ms = (uint32_t)(backend_margin(route->backend) / MILLISECOND);
    hold->name_count = (uint16_t)order->name_count;
    hold->request.weight = order->name_count;
    if (note_size)
        memcpy((char *)hold->parts + note_at, order->note.bytes, order->note.size);

    code = add_parts(hold, order, error);
    if (code)
        hold_free(hold);
    else
        *made = hold;
    return code;
}

void hold_free(struct hold *hold)
{
    if (hold->state != HOLD_RELEASING)
        hold_move(hold, HOLD_RELEASING);
    hold->route->stats.releasing--;
    request_leave(&hold->request);
    for (size_t i = 0; i < hold->part_count; i++)
        part_destroy(&hold->parts[i]);
    caller_drop(hold->caller);
    free(hold);
}

void hold_announce(const struct hold *hold)
{
    struct session *session = hold->request.session;
    uint64_t tokens[HOLD_NAMES_MAX];
    char ticket[TICKET_SIZE(HOLD_NAMES_MAX)];
    uint64_t margin = backend_margin(hold->route->backend);
    ticket_write_head(ticket,
                      &(struct ticket_head){(uint32_t)(margin / MILLISECOND), hold->secret});
    for (size_t i = 0; i < hold->part_count; i++)
        ticket_write_part(ticket, i, part_entry_id(&hold->parts[i]), part_token(&hold->parts[i]));
    for (size_t i = 0; i < hold->name_count; i++)
        tokens[i] = part_token(&hold->parts[hold->name_count > 1 ? part_indexes(hold)[i] : 0]);

    struct grant grant = {
        .tokens = tokens,
        .token_count = hold->name_count,
        .lease = hold->stake->id,
        .valid_until = session_client_time(session, hold->stake->told),
        .limit = hold->limit == NEVER ? 0 : session_client_time(session, hold->limit),
        .margin = margin,
        .ticket = {ticket, TICKET_SIZE(hold->part_count)},
    };
    session->events->granted(session, hold->request.id, &grant);
}

uint64_t hold_oldest_age(const struct route *route)
{
    if (list_empty(&route->holds))
        return 0;
    return route_now(route) - container_of(route->holds.next, struct hold, link)->since;
}

void holds_discard(struct route *route)
{
    for (struct list *node; (node = list_pop(&route->holds));)
        hold_free(container_of(node, struct hold, link));
}
