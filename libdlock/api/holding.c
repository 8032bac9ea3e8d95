/* The public calls on a hold. */
#include "api/handle.h"

/* Also keeps the hold from being freed meanwhile, by a callback for instance. */
static int enter(dlock_hold *hold, dlock_error *error)
{
    int code = client_enter(hold ? hold->possession->client : NULL, error);
    if (!hold || code)
        return code ? code : DLOCK_INVALID;
    hold->references++;
    return DLOCK_OK;
}

static void leave(dlock_hold *hold)
{
    dlock_client *client = hold->possession->client;
    handle_drop(hold);
    client_leave(client);
}

int dlock_hold_wait(dlock_hold *hold, dlock_error *error)
{
    int code = enter(hold, error);
    if (code)
        return code;
    handle_await(hold, &hold->possession->acquired, NEVER);
    code = outcome_get(&hold->possession->acquired, error);
    leave(hold);
    return code;
}

bool dlock_cancel(dlock_hold *hold)
{
    if (enter(hold, NULL))
        return false;
    bool waiting = !hold->possession->acquired.known;
    if (waiting)
        tenure_cancel(hold->possession->tenure);
    leave(hold);
    return waiting;
}

/* Reads a number that is set once, at the grant, and that a forked child may read too. */
static uint64_t read_settled(const dlock_hold *hold, const uint64_t *number)
{
    dlock_client *client = hold->possession->client;
    if (client_enter(client, NULL))
        return *number;
    uint64_t value = *number;
    client_leave(client);
    return value;
}

uint64_t dlock_hold_token_at(const dlock_hold *hold, size_t index)
{
    return hold && index < hold->token_count ? read_settled(hold, &hold->tokens[index]) : 0;
}

uint64_t dlock_hold_token(const dlock_hold *hold)
{
    return dlock_hold_token_at(hold, 0);
}

uint64_t dlock_hold_margin_ms(const dlock_hold *hold)
{
    return hold ? read_settled(hold, &hold->possession->tenure->margin) / MILLISECOND : 0;
}

static uint64_t remaining_us(dlock_hold *hold)
{
    if (enter(hold, NULL))
        return 0;
    struct possession *possession = hold->possession;
    uint64_t deadline = hold->releasing ? 0 : tenure_deadline(possession->tenure);
    uint64_t remaining = time_until(deadline, io_world(possession->client->io)->agenda.now);
    leave(hold);
    return remaining;
}

bool dlock_hold_valid(dlock_hold *hold)
{
    return remaining_us(hold) > 0;
}

uint64_t dlock_hold_remaining_ms(dlock_hold *hold)
{
    return (remaining_us(hold) + MILLISECOND - 1) / MILLISECOND;
}

bool dlock_hold_wait_lost(dlock_hold *hold, int64_t wait_ms, dlock_error *cause)
{
    if (enter(hold, cause))
        return false;
    struct possession *possession = hold->possession;
    uint64_t until = client_time_after(possession->client, wait_ms);
    handle_await(hold, &possession->acquired, until);
    if (possession->acquired.code == DLOCK_OK)
        handle_await(hold, &hold->invalidated, until);
    bool lost = outcome_get(&hold->invalidated, cause) == DLOCK_LOST;
    leave(hold);
    return lost;
}

void dlock_hold_on_lost(dlock_hold *hold, dlock_hold_fn lost, void *context)
{
    if (enter(hold, NULL))
        return;
    /* Should this fail, posting the notice tries again. */
    lane_prepare(&hold->possession->client->losses, NULL);
    handle_call_back(&hold->on_lost, lost, context);
    leave(hold);
}

static int release(dlock_hold *hold, bool confirmed, dlock_error *error)
{
    int code = enter(hold, error);
    if (code)
        return code;
    if (!hold->releasing) {
        handle_release(hold, confirmed);
        handle_await(hold, &hold->released, NEVER);
        code = outcome_get(&hold->released, error);
    }
    leave(hold);
    return code;
}

int dlock_release(dlock_hold *hold, dlock_error *error)
{
    return release(hold, true, error);
}

int dlock_release_unconfirmed(dlock_hold *hold, dlock_error *error)
{
    return release(hold, false, error);
}

int dlock_release_async(dlock_hold *hold, dlock_hold_fn done, void *context, dlock_error *error)
{
    int code = enter(hold, error);
    if (code)
        return code;
    if (done && hold->on_released.function)
        code = error_set(error, DLOCK_INVALID, "the hold's release already has a callback to come");
    else if (done)
        code = lane_prepare(&hold->possession->client->completions, error);
    if (code == DLOCK_OK) {
        handle_release(hold, true);
        if (done)
            handle_call_back(&hold->on_released, done, context);
    }
    leave(hold);
    return code;
}

void dlock_hold_free(dlock_hold *hold)
{
    if (enter(hold, NULL))
        return;
    struct possession *possession = hold->possession;
    hold->on_lost.function = NULL;
    handle_release(hold, false);
    while (hold->in_loss_callback && !pthread_equal(hold->loss_thread, pthread_self()))
        io_sleep(possession->client->io, &possession->sleepers, NEVER);
    hold->references--;
    leave(hold);
}
