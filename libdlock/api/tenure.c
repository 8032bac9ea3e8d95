/* Invariant: a tenure that is held or claiming has a timer at its deadline, its own or its lease's.
 * Every turn begins by firing the timers that are due, so the state alone says whether it is valid.
 */
#include "api/tenure.h"

#include "core/bounds.h"

#include <stdlib.h>
#include <string.h>

struct client_lease {
    struct map_node node;
    uint64_t id;
    struct channel *channel;
    uint64_t deadline;
    struct timer timer;
    struct list tenures;
};

static struct tenure *tenure_of(struct call *call)
{
    return container_of(call, struct tenure, call);
}

static uint64_t now_of(const struct tenure *tenure)
{
    return channel_agenda(tenure->call.channel)->now;
}

static uint64_t capped_deadline(const struct tenure *tenure)
{
    return earlier(tenure->lease ? tenure->lease->deadline : tenure->deadline, tenure->limit);
}

uint64_t tenure_deadline(const struct tenure *tenure)
{
    bool valid = tenure->state == TENURE_HELD || tenure->state == TENURE_CLAIMING;
    return valid ? capped_deadline(tenure) : 0;
}

static struct client_lease *find_lease(struct channel *channel, uint64_t id)
{
    struct map_node *node = map_find(&channel->leases, &id, sizeof id);
    return node ? container_of(node, struct client_lease, node) : NULL;
}

static void leave_lease(struct tenure *tenure)
{
    struct client_lease *lease = tenure->lease;
    if (!lease)
        return;
    tenure->deadline = lease->deadline;
    tenure->lease = NULL;
    list_remove(&tenure->lease_link);
    if (!list_empty(&lease->tenures))
        return;
    timer_stop(channel_agenda(lease->channel), &lease->timer);
    map_remove(&lease->channel->leases, &lease->node);
    free(lease);
}

static void free_tenure(struct tenure *tenure)
{
    free((void *)tenure->ticket.bytes);
    free(tenure);
}

static void finish(struct tenure *tenure)
{
    leave_lease(tenure);
    call_end(&tenure->call);
    tenure->state = TENURE_ENDED;
    if (!tenure->events)
        free_tenure(tenure);
}

void tenure_drop(struct tenure *tenure)
{
    tenure->events = NULL;
    tenure->release_awaited = false;
    if (tenure->state == TENURE_ENDED)
        free_tenure(tenure);
}

static void fail_wait(struct tenure *tenure, const dlock_error *failure)
{
    tenure->events->acquired(tenure, failure);
    finish(tenure);
}

static void answer_release(struct tenure *tenure, const dlock_error *failure)
{
    if (tenure->release_awaited)
        tenure->events->released(tenure, failure);
    tenure->release_awaited = false;
}

static void lose(struct tenure *tenure, const dlock_error *cause)
{
    leave_lease(tenure);
    tenure->state = TENURE_LOST;
    tenure->events->invalidated(tenure, cause);
    call_set_timer(&tenure->call, NEVER);
    if (tenure->call.sent)
        call_send(&tenure->call, DLOCK__V1__REQUEST__BODY_CONFIRM_LOSS,
                  &(Dlock__V1__ConfirmLoss)DLOCK__V1__CONFIRM_LOSS__INIT);
    else
        finish(tenure);
}

static void lose_because(struct tenure *tenure, const char *reason)
{
    dlock_error cause;
    error_lost(&cause, tenure->order.names[0].bytes, reason);
    lose(tenure, &cause);
}

static void lose_by_clock(struct tenure *tenure)
{
    struct channel *channel = tenure->call.channel;
    dlock_error reason;
    if (tenure->limit <= now_of(tenure))
        error_set(&reason, DLOCK_LOST, MAX_HOLD_REASON);
    else if (channel->open)
        error_set(&reason, DLOCK_LOST,
                  "its lease was not renewed in time, so the server or the agent is stalled or out "
                  "of reach");
    else
        channel_silence(channel, &reason);
    lose_because(tenure, reason.message);
}

static void on_lease_due(struct timer *timer)
{
    struct client_lease *lease = container_of(timer, struct client_lease, timer);
    struct channel *channel = lease->channel;
    uint64_t id = lease->id;
    channel_drain(channel);
    while ((lease = find_lease(channel, id)) && lease->deadline <= channel_agenda(channel)->now)
        lose_by_clock(container_of(lease->tenures.next, struct tenure, lease_link));
}

static void extend(struct client_lease *lease, uint64_t valid_until)
{
    if (valid_until <= lease->deadline && timer_running(&lease->timer))
        return;
    lease->deadline = later(lease->deadline, earlier(valid_until, CLOCK_MAX));
    timer_start(channel_agenda(lease->channel), &lease->timer, lease->deadline, on_lease_due);
}

void tenures_extend(struct channel *channel, uint64_t id, uint64_t valid_until)
{
    struct client_lease *lease = find_lease(channel, id);
    if (lease)
        extend(lease, valid_until);
}

static bool join_lease(struct tenure *tenure, const Dlock__V1__Granted *granted)
{
    struct channel *channel = tenure->call.channel;
    struct client_lease *lease = find_lease(channel, granted->lease);
    if (!lease) {
        lease = calloc(1, sizeof *lease);
        if (!lease)
            return false;
        lease->id = granted->lease;
        lease->channel = channel;
        list_init(&lease->tenures);
        if (!map_add(&channel->leases, &lease->node, &lease->id, sizeof lease->id)) {
            free(lease);
            return false;
        }
    }
    list_append(&lease->tenures, &tenure->lease_link);
    extend(lease, granted->valid_until_us);
    tenure->lease = lease;
    tenure->state = TENURE_HELD;
    tenure->margin = earlier(granted->margin_us, LEASE_MAX);
    channel->margin = later(channel->margin, tenure->margin);
    call_set_timer(&tenure->call, tenure->limit);
    return true;
}

static void accept_grant(struct tenure *tenure, const Dlock__V1__Granted *granted)
{
    struct span ticket = span_of_field(granted->ticket);
    char *copy = malloc(ticket.size + 1);
    tenure->ticket =
        (struct span){copy ? memcpy(copy, ticket.bytes, ticket.size) : NULL, ticket.size};
    tenure->limit = granted->limit_us ? granted->limit_us : NEVER;
    dlock_error failure;
    if (granted->n_tokens != tenure->order.name_count) {
        error_set(&failure, DLOCK_UNAVAILABLE, "the agent's grant lacks a token for each name");
    } else if (!copy || !join_lease(tenure, granted)) {
        error_no_memory(&failure);
    } else {
        memcpy(tenure->tokens, granted->tokens, granted->n_tokens * sizeof(uint64_t));
        tenure->call.urgent = true;
        tenure->events->acquired(tenure, NULL);
        return;
    }
    call_cancel(&tenure->call);
    fail_wait(tenure, &failure);
}

static void accept_claim(struct tenure *tenure, const Dlock__V1__Granted *granted)
{
    /* A late answer proves nothing: the lock may have had another holder meanwhile. */
    if (capped_deadline(tenure) <= now_of(tenure))
        lose_by_clock(tenure);
    else if (!join_lease(tenure, granted))
        lose_because(tenure, "this process ran out of memory");
}

static void on_failed(struct tenure *tenure, const Dlock__V1__Failed *failed)
{
    dlock_error failure;
    error_of_reply(&failure, failed);
    if (tenure->state == TENURE_WAITING) {
        fail_wait(tenure, &failure);
    } else if (tenure->state == TENURE_CLAIMING && failure.code == DLOCK_LOST) {
        lose(tenure, &failure);
    } else if (tenure->state == TENURE_CLAIMING) {
        lose_because(tenure, failure.message);
    } else if (tenure->state == TENURE_RELEASING) {
        answer_release(tenure, &failure);
        finish(tenure);
    }
}

static void on_reply(struct call *call, const Dlock__V1__Reply *reply)
{
    struct tenure *tenure = tenure_of(call);
    bool granted = reply->body_case == DLOCK__V1__REPLY__BODY_GRANTED;
    if (granted && tenure->state == TENURE_WAITING) {
        accept_grant(tenure, reply->granted);
    } else if (granted && tenure->state == TENURE_CLAIMING) {
        accept_claim(tenure, reply->granted);
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_FAILED) {
        on_failed(tenure, reply->failed);
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_LOST && tenure_deadline(tenure)) {
        dlock_error cause;
        error_set(&cause, DLOCK_LOST, "%s", reply->lost->message);
        lose(tenure, &cause);
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_DONE &&
               tenure->state == TENURE_RELEASING) {
        answer_release(tenure, NULL);
        finish(tenure);
    }
}

static void send_release(struct tenure *tenure)
{
    Dlock__V1__Release release = DLOCK__V1__RELEASE__INIT;
    release.unconfirmed = !tenure->release_awaited;
    call_send(&tenure->call, DLOCK__V1__REQUEST__BODY_RELEASE, &release);
    if (release.unconfirmed)
        finish(tenure);
    else
        call_limit_wait(&tenure->call, tenure->since, 0);
}

static void send_order(struct tenure *tenure)
{
    const struct order *order = &tenure->order;
    ProtobufCBinaryData names[HOLD_NAMES_MAX];
    for (size_t i = 0; i < order->name_count; i++)
        names[i] = field_of_span(order->names[i]);
    Dlock__V1__Acquire acquire = DLOCK__V1__ACQUIRE__INIT;
    acquire.names = names;
    acquire.n_names = order->name_count;
    acquire.wait_ms = call_wait_left(&tenure->call, tenure->since, order->wait_ms);
    acquire.backend = (char *)order->backend;
    acquire.shared = order->shared;
    acquire.permits = order->permits;
    acquire.fair = order->fair;
    acquire.min_hold_ms = order->min_hold_ms;
    acquire.max_hold_ms = order->max_hold_ms;
    acquire.note = field_of_span(order->note);
    if (tenure->state == TENURE_WAITING) {
        call_send(&tenure->call, DLOCK__V1__REQUEST__BODY_ACQUIRE, &acquire);
        return;
    }
    Dlock__V1__Claim claim = DLOCK__V1__CLAIM__INIT;
    claim.acquire = &acquire;
    claim.ticket = field_of_span(tenure->ticket);
    claim.attempt = ++tenure->attempt;
    claim.valid_until_us = tenure->deadline;
    claim.limit_us = tenure->limit == NEVER ? 0 : tenure->limit;
    call_send(&tenure->call, DLOCK__V1__REQUEST__BODY_CLAIM, &claim);
}

static void on_send(struct call *call)
{
    struct tenure *tenure = tenure_of(call);
    /* Past its deadline a hold is not claimed. Its timer is about to end it. */
    if (tenure->state != TENURE_WAITING && capped_deadline(tenure) <= now_of(tenure))
        return;
    send_order(tenure);
    if (tenure->state == TENURE_WAITING)
        call_limit_wait(call, tenure->since, tenure->order.wait_ms);
    else if (tenure->state == TENURE_RELEASING)
        send_release(tenure);
}

static void give_up_release(struct tenure *tenure)
{
    dlock_error failure;
    channel_silence(tenure->call.channel, &failure);
    error_unconfirmed(&failure, tenure->call.channel->open
                                    ? "the server or the agent did not answer in time"
                                    : failure.message);
    answer_release(tenure, &failure);
}

static void on_overdue(struct call *call)
{
    struct tenure *tenure = tenure_of(call);
    if (tenure->state == TENURE_WAITING) {
        dlock_error failure;
        channel_silence(call->channel, &failure);
        call_cancel(call);
        fail_wait(tenure, &failure);
    } else if (tenure->state != TENURE_RELEASING) {
        lose_by_clock(tenure);
    } else {
        give_up_release(tenure);
        if (call->sent || capped_deadline(tenure) <= now_of(tenure))
            finish(tenure);
        else
            call_set_timer(call, capped_deadline(tenure));
    }
}

static void on_disconnected(struct call *call)
{
    struct tenure *tenure = tenure_of(call);
    if (tenure->state == TENURE_HELD) {
        leave_lease(tenure);
        tenure->state = TENURE_CLAIMING;
        call_set_timer(call, capped_deadline(tenure));
    } else if (tenure->state == TENURE_RELEASING || tenure->state == TENURE_LOST) {
        give_up_release(tenure);
        finish(tenure);
    }
}

static void on_abort(struct call *call, const dlock_error *cause)
{
    struct tenure *tenure = tenure_of(call);
    bool closing = cause->code == DLOCK_CLOSED;
    if (tenure->state == TENURE_WAITING) {
        dlock_error failure = *cause;
        failure.code = cause->code == DLOCK_LOST ? DLOCK_UNAVAILABLE : cause->code;
        call_cancel(call);
        fail_wait(tenure, &failure);
    } else if (closing) {
        if (tenure_deadline(tenure))
            tenure->events->invalidated(tenure, cause);
        answer_release(tenure, cause);
        finish(tenure);
    } else if (cause->code == DLOCK_LOST && tenure_deadline(tenure)) {
        lose_because(tenure, cause->message);
    }
}

static const struct call_ops ops = {on_send, on_reply, on_overdue, on_disconnected, on_abort};

void tenure_cancel(struct tenure *tenure)
{
    dlock_error cancelled;
    error_set(&cancelled, DLOCK_CANCELLED, "the wait for the lock was cancelled");
    call_cancel(&tenure->call);
    fail_wait(tenure, &cancelled);
}

bool tenure_release(struct tenure *tenure, bool confirmed)
{
    if (tenure->state == TENURE_ENDED)
        return false;
    bool awaited = confirmed && tenure->state != TENURE_LOST;
    leave_lease(tenure);
    tenure->state = TENURE_RELEASING;
    tenure->release_awaited = awaited;
    tenure->since = now_of(tenure);
    if (tenure->call.sent)
        send_release(tenure);
    else
        call_limit_wait(&tenure->call, tenure->since, 0);
    return awaited;
}

static struct span copy_text(char **room, struct span text)
{
    struct span copy = {*room, text.size};
    *room = (char *)mempcpy(*room, text.bytes, text.size) + 1;
    return copy;
}

static struct tenure *new_tenure(const struct order *order)
{
    struct span backend = span_of(order->backend);
    size_t size = sizeof(struct tenure) + backend.size + order->note.size + 2;
    for (size_t i = 0; i < order->name_count; i++)
        size += sizeof(uint64_t) + sizeof(struct span) + order->names[i].size + 1;
    struct tenure *tenure = calloc(1, size);
    if (!tenure)
        return NULL;
    tenure->tokens = (uint64_t *)(tenure + 1);
    struct span *names = (struct span *)(tenure->tokens + order->name_count);
    char *room = (char *)(names + order->name_count);
    for (size_t i = 0; i < order->name_count; i++)
        names[i] = copy_text(&room, order->names[i]);
    tenure->order = *order;
    tenure->order.names = names;
    tenure->order.backend = copy_text(&room, backend).bytes;
    tenure->order.note = copy_text(&room, order->note);
    return tenure;
}

int tenure_start(struct tenure **started, struct channel *channel, const struct order *order,
                 const struct tenure_events *events, void *owner, dlock_error *error)
{
    struct tenure *tenure = new_tenure(order);
    if (!tenure)
        return error_no_memory(error);
    tenure->events = events;
    tenure->owner = owner;
    tenure->since = channel_agenda(channel)->now;
    int code = call_start(&tenure->call, channel, &ops, error);
    if (code) {
        free_tenure(tenure);
        return code;
    }
    if (!tenure->call.sent)
        call_limit_wait(&tenure->call, tenure->since, order->wait_ms);
    *started = tenure;
    return DLOCK_OK;
}
