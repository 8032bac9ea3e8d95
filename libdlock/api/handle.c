#include "api/handle.h"

#include "api/ownership.h"

#include <stdlib.h>
#include <string.h>

static void outcome_set(struct outcome *outcome, const dlock_error *failure)
{
    outcome->known = true;
    outcome->code = failure ? failure->code : DLOCK_OK;
    if (failure && (outcome->failure = malloc(sizeof *failure)))
        *outcome->failure = *failure;
}

int outcome_get(const struct outcome *outcome, dlock_error *error)
{
    if (outcome->failure)
        return error_copy(error, outcome->failure);
    if (outcome->code)
        error_set(error, outcome->code, "%s", dlock_code_name(outcome->code));
    return outcome->code;
}

void handle_drop(dlock_hold *hold)
{
    struct possession *possession = hold->possession;
    if (--hold->references > 0)
        return;
    if (possession->releaser == hold)
        possession->releaser = NULL;
    free(hold->invalidated.failure);
    free(hold->released.failure);
    free(hold);
    if (--possession->references > 0)
        return;
    tenure_drop(possession->tenure);
    possession->client->references--;
    free(possession->acquired.failure);
    free(possession);
}

static void run_callback(struct job *job)
{
    struct callback *callback = container_of(job, struct callback, job);
    dlock_hold *hold = callback->hold;
    struct io *io = hold->possession->client->io;
    dlock_hold_fn function = callback->function;
    void *context = callback->context;
    bool for_loss = callback == &hold->on_lost;
    dlock_error outcome = {0};
    outcome_get(callback->outcome, &outcome);
    callback->function = NULL;
    if (function) {
        if (for_loss) {
            hold->in_loss_callback = true;
            hold->loss_thread = pthread_self();
        }
        io_leave(io);
        function(context, hold, &outcome);
        io_barge(io);
    }
    if (for_loss) {
        hold->in_loss_callback = false;
        io_wake(io, &hold->possession->sleepers);
    }
    handle_drop(hold);
}

/* A completion has kept a reference since it was set, because it is called even if its hold is
 * freed. A loss callback is not. */
static void post_if_due(struct callback *callback)
{
    dlock_hold *hold = callback->hold;
    dlock_client *client = hold->possession->client;
    if (!callback->function || !callback->outcome->known || list_linked(&callback->job.link))
        return;
    if (callback != &hold->on_lost) {
        lane_post(&client->completions, &callback->job);
    } else if (callback->outcome->code == DLOCK_LOST && !client->losses.closing) {
        hold->references++;
        lane_post(&client->losses, &callback->job);
    }
}

void handle_call_back(struct callback *callback, dlock_hold_fn function, void *context)
{
    callback->function = function;
    callback->context = context;
    if (function && callback != &callback->hold->on_lost)
        callback->hold->references++;
    post_if_due(callback);
}

static void settle(struct callback *callback, struct outcome *outcome, const dlock_error *failure)
{
    struct possession *possession = callback->hold->possession;
    if (!outcome->known)
        outcome_set(outcome, failure);
    post_if_due(callback);
    io_wake(possession->client->io, &possession->sleepers);
}

static dlock_hold *handle_at(struct list *node)
{
    return container_of(node, dlock_hold, link);
}

static void on_acquired(struct tenure *tenure, const dlock_error *failure)
{
    struct possession *possession = tenure->owner;
    settle(&handle_at(possession->handles.next)->on_acquired, &possession->acquired, failure);
}

static void on_invalidated(struct tenure *tenure, const dlock_error *cause)
{
    struct possession *possession = tenure->owner;
    list_each(node, &possession->handles)
        settle(&handle_at(node)->on_lost, &handle_at(node)->invalidated, cause);
}

static void on_released(struct tenure *tenure, const dlock_error *failure)
{
    dlock_hold *hold = ((struct possession *)tenure->owner)->releaser;
    if (hold)
        settle(&hold->on_released, &hold->released, failure);
}

static dlock_hold *new_handle(struct possession *possession, size_t own_tokens)
{
    dlock_hold *hold = calloc(1, sizeof *hold + own_tokens * sizeof(uint64_t));
    if (!hold)
        return NULL;
    struct callback blank = {.job.run = run_callback, .hold = hold};
    hold->on_acquired = hold->on_lost = hold->on_released = blank;
    hold->on_acquired.outcome = &possession->acquired;
    hold->on_lost.outcome = &hold->invalidated;
    hold->on_released.outcome = &hold->released;
    hold->possession = possession;
    hold->references = 1;
    possession->references++;
    list_append(&possession->handles, &hold->link);
    return hold;
}

int handle_start(dlock_hold **started, dlock_client *client, const struct order *order,
                 bool reentrant, dlock_error *error)
{
    static const struct tenure_events events = {on_acquired, on_invalidated, on_released};
    struct possession *possession = malloc(sizeof *possession);
    if (!possession)
        return error_no_memory(error);
    *possession = (struct possession){.client = client, .reentrant = reentrant};
    list_init(&possession->handles);
    list_init(&possession->sleepers);
    list_init(&possession->titles);
    dlock_hold *hold = new_handle(possession, 0);
    int code = hold ? tenure_start(&possession->tenure, &client->channel, order, &events,
                                   possession, error)
                    : error_no_memory(error);
    if (!hold || code) {
        free(hold);
        free(possession);
        return code;
    }
    client->references++;
    hold->token_count = order->name_count;
    hold->tokens = possession->tenure->tokens;
    *started = hold;
    return DLOCK_OK;
}

int handle_reenter(dlock_hold **made, struct possession *possession, const struct order *order,
                   dlock_error *error)
{
    dlock_hold *hold = new_handle(possession, order->name_count);
    if (!hold)
        return error_no_memory(error);
    const struct tenure *tenure = possession->tenure;
    uint64_t *tokens = (uint64_t *)(hold + 1);
    for (size_t i = 0; i < order->name_count; i++)
        for (size_t j = 0; j < tenure->order.name_count && !tokens[i]; j++)
            if (strcmp(order->names[i].bytes, tenure->order.names[j].bytes) == 0)
                tokens[i] = tenure->tokens[j];
    hold->token_count = order->name_count;
    hold->tokens = tokens;
    *made = hold;
    return DLOCK_OK;
}

void handle_release(dlock_hold *hold, bool confirmed)
{
    struct possession *possession = hold->possession;
    if (hold->releasing)
        return;
    if (!possession->acquired.known)
        tenure_cancel(possession->tenure);
    hold->releasing = true;
    list_remove(&hold->link);

    dlock_error failure;
    bool lost = outcome_get(&hold->invalidated, &failure) == DLOCK_LOST;
    if (!hold->invalidated.known)
        settle(&hold->on_lost, &hold->invalidated, NULL);
    if (list_empty(&possession->handles)) {
        ownership_end(possession);
        if (tenure_release(possession->tenure, confirmed)) {
            possession->releaser = hold;
            return;
        }
    }
    settle(&hold->on_released, &hold->released, lost ? &failure : NULL);
}

void handle_await(dlock_hold *hold, const struct outcome *outcome, uint64_t until)
{
    struct io *io = hold->possession->client->io;
    while (!outcome->known && io_world(io)->agenda.now < until)
        io_sleep(io, &hold->possession->sleepers, until);
}
