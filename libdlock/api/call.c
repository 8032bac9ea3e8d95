/* One call on a channel: its id, its timer and its wait. */
#include "api/channel.h"

#include "core/bounds.h"
#include "core/order.h"

/* The agent ends a wait itself. This is how long its verdict may take to reach us. */
#define VERDICT_SLACK (250 * MILLISECOND)

int call_start(struct call *call, struct channel *channel, const struct call_ops *ops,
               dlock_error *error)
{
    if (channel->closed)
        return channel_closed_error(error);
    call->id = ++channel->last_id;
    if (!map_add(&channel->calls, &call->node, &call->id, sizeof call->id))
        return error_no_memory(error);
    call->channel = channel;
    call->ops = ops;
    if (channel->open)
        ops->send(call);
    else
        channel_connect(channel);
    return DLOCK_OK;
}

void call_end(struct call *call)
{
    if (!call->channel)
        return;
    call_set_timer(call, NEVER);
    map_remove(&call->channel->calls, &call->node);
    call->channel = NULL;
}

struct call *call_find(const struct channel *channel, uint64_t id)
{
    struct map_node *node = map_find(&channel->calls, &id, sizeof id);
    return node ? container_of(node, struct call, node) : NULL;
}

void call_send(struct call *call, Dlock__V1__Request__BodyCase kind, void *body)
{
    call->sent = true;
    channel_send(call->channel, call->id, kind, body);
}

void call_cancel(struct call *call)
{
    if (call->channel && call->sent)
        call_send(call, DLOCK__V1__REQUEST__BODY_CANCEL,
                  &(Dlock__V1__Cancel)DLOCK__V1__CANCEL__INIT);
}

/* A process that was paused finds its answers waiting. */
static void on_timer(struct timer *timer)
{
    struct call *call = container_of(timer, struct call, timer);
    struct channel *channel = call->channel;
    uint64_t id = call->id;
    call->overdue = true;
    channel_drain(channel);
    call = call_find(channel, id);
    if (call && call->overdue)
        call->ops->overdue(call);
}

void call_set_timer(struct call *call, uint64_t at)
{
    call->overdue = false;
    if (at == NEVER)
        timer_stop(channel_agenda(call->channel), &call->timer);
    else
        timer_start(channel_agenda(call->channel), &call->timer, at, on_timer);
}

void call_limit_wait(struct call *call, uint64_t since, int64_t wait_ms)
{
    uint64_t end = wait_end(wait_ms, since, call->channel->reached);
    call_set_timer(call, call->sent && end != NEVER ? end + VERDICT_SLACK : end);
}

int64_t call_wait_left(const struct call *call, uint64_t since, int64_t wait_ms)
{
    int64_t spent_ms = (int64_t)((channel_agenda(call->channel)->now - since) / MILLISECOND);
    if (wait_ms <= 0)
        return wait_ms;
    return wait_ms > spent_ms ? wait_ms - spent_ms : 1;
}

int error_of_reply(dlock_error *error, const Dlock__V1__Failed *failed)
{
    bool known =
        failed->code >= DLOCK__V1__CODE__CODE_BUSY && failed->code <= DLOCK__V1__CODE__CODE_CLOSED;
    error_set(error, known ? -(int)failed->code : DLOCK_UNAVAILABLE, "%s", failed->message);
    error->retry_after_ms = failed->retry_after_ms;
    return error->code;
}
