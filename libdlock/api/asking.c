#include "api/asking.h"

#include "api/wire_report.h"

static struct asking *asking_of(struct call *call)
{
    return container_of(call, struct asking, call);
}

static void conclude(struct asking *asking)
{
    asking->answered = true;
    call_end(&asking->call);
    io_wake(asking->client->io, &asking->sleepers);
}

static void on_send(struct call *call)
{
    struct asking *asking = asking_of(call);
    if (asking->kind == DLOCK__V1__REQUEST__BODY_READY)
        ((Dlock__V1__Ready *)asking->body)->wait_ms =
            call_wait_left(call, asking->since, asking->wait_ms);
    call_send(call, asking->kind, asking->body);
    if (!asking->answered)
        call_limit_wait(call, asking->since, asking->wait_ms);
}

static void on_abort(struct call *call, const dlock_error *cause)
{
    struct asking *asking = asking_of(call);
    asking->failure = *cause;
    if (cause->code == DLOCK_LOST)
        asking->failure.code = DLOCK_UNAVAILABLE;
    call_cancel(call);
    conclude(asking);
}

static void on_overdue(struct call *call)
{
    dlock_error silence;
    channel_silence(call->channel, &silence);
    on_abort(call, &silence);
}

/* Breaking twice could break the next holder. */
static void on_disconnected(struct call *call)
{
    if (asking_of(call)->kind == DLOCK__V1__REQUEST__BODY_REVOKE)
        on_overdue(call);
}

static void take_repeated_answer(struct asking *asking, const Dlock__V1__Reply *reply)
{
    asking->answered = true;
    call_set_timer(&asking->call, NEVER);
    io_wake(asking->client->io, &asking->sleepers);
    if (!asking->take_answer(asking, reply)) {
        dlock_error failure;
        error_no_memory(&failure);
        on_abort(&asking->call, &failure);
    }
}

static bool answers(const struct asking *asking, const Dlock__V1__Reply *reply)
{
    switch (asking->kind) {
    case DLOCK__V1__REQUEST__BODY_INSPECT:
    case DLOCK__V1__REQUEST__BODY_WATCH:
        return reply->body_case == DLOCK__V1__REPLY__BODY_LISTING && reply->listing->n_locks == 1;
    case DLOCK__V1__REQUEST__BODY_LIST:
        return reply->body_case == DLOCK__V1__REPLY__BODY_LISTING;
    case DLOCK__V1__REQUEST__BODY_DIAGNOSE:
        return reply->body_case == DLOCK__V1__REPLY__BODY_REPORT;
    default:
        return reply->body_case == DLOCK__V1__REPLY__BODY_DONE;
    }
}

static void on_reply(struct call *call, const Dlock__V1__Reply *reply)
{
    struct asking *asking = asking_of(call);
    if (reply->body_case == DLOCK__V1__REPLY__BODY_FAILED) {
        error_of_reply(&asking->failure, reply->failed);
    } else if (!answers(asking, reply)) {
        return;
    } else if (asking->take_answer) {
        take_repeated_answer(asking, reply);
        return;
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_DONE) {
        asking->count = reply->done->count;
    } else if (!(asking->report = report_of_reply(reply))) {
        error_no_memory(&asking->failure);
    }
    conclude(asking);
}

int asking_ask(struct asking *asking, dlock_client *client, dlock_error *error)
{
    static const struct call_ops ops = {on_send, on_reply, on_overdue, on_disconnected, on_abort};
    asking->client = client;
    asking->since = io_world(client->io)->agenda.now;
    list_init(&asking->sleepers);
    int code = call_start(&asking->call, &client->channel, &ops, error);
    if (code)
        return code;
    call_limit_wait(&asking->call, asking->since, asking->wait_ms);
    while (!asking->answered)
        io_sleep(client->io, &asking->sleepers, NEVER);
    return asking->failure.code ? error_copy(error, &asking->failure) : DLOCK_OK;
}
