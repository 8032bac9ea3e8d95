/* The public calls that ask a question, and watches, which ask one that keeps being answered. */
#include "api/client.h"
#include "api/wire_report.h"
#include "core/order.h"

#include <stdlib.h>
#include <string.h>

struct asking {
    struct call call;
    dlock_client *client;
    Dlock__V1__Request__BodyCase kind;
    void *body;
    uint64_t since;
    int64_t wait_ms;
    struct list sleepers;

    bool answered;
    dlock_error failure;
    dlock_report *report; /* Not yet given to the caller. */
    uint32_t count;
};

struct dlock_watch {
    struct asking asking;
    Dlock__V1__Watch body;
    dlock_report *given; /* A copy of what the caller last got. */
    dlock_report *latest;
    char text[];
};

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

static void see_change(dlock_watch *watch, const Dlock__V1__Reply *reply)
{
    struct asking *asking = &watch->asking;
    dlock_report_free(asking->report);
    dlock_report_free(watch->latest);
    asking->report = report_of_reply(reply);
    watch->latest = report_of_reply(reply);
    asking->answered = true;
    call_set_timer(&asking->call, NEVER);
    io_wake(asking->client->io, &asking->sleepers);
    if (!asking->report || !watch->latest) {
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
    } else if (asking->kind == DLOCK__V1__REQUEST__BODY_WATCH) {
        see_change(container_of(asking, dlock_watch, asking), reply);
        return;
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_DONE) {
        asking->count = reply->done->count;
    } else if (!(asking->report = report_of_reply(reply))) {
        error_no_memory(&asking->failure);
    }
    conclude(asking);
}

/* Within a turn: sends the request and sleeps until its first answer. */
static int ask(struct asking *asking, dlock_client *client, dlock_error *error)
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

static int ask_once(struct asking *asking, dlock_client *client, const char *backend,
                    dlock_error *error)
{
    int code = backend_name_check(backend, error);
    if (code || (code = client_enter(client, error)))
        return code;
    code = ask(asking, client, error);
    client_leave(client);
    return code;
}

static int ask_for_report(dlock_report **report, dlock_client *client, const char *backend,
                          Dlock__V1__Request__BodyCase kind, void *body, dlock_error *error)
{
    struct asking asking = {.kind = kind, .body = body};
    int code = ask_once(&asking, client, backend, error);
    *report = asking.report;
    return code;
}

static char *or_empty(const char *text)
{
    return (char *)span_of(text).bytes;
}

int dlock_inspect(dlock_report **report, dlock_client *client, const char *backend,
                  const char *name, dlock_error *error)
{
    Dlock__V1__Inspect body = DLOCK__V1__INSPECT__INIT;
    body.backend = or_empty(backend);
    body.name = field_of_span(span_of(name));
    *report = NULL;
    int code = name_check(span_of(name), error);
    return code ? code
                : ask_for_report(report, client, backend, DLOCK__V1__REQUEST__BODY_INSPECT, &body,
                                 error);
}

int dlock_list(dlock_report **report, dlock_client *client, const char *backend, const char *prefix,
               const char *cursor, dlock_error *error)
{
    Dlock__V1__List body = DLOCK__V1__LIST__INIT;
    body.backend = or_empty(backend);
    body.prefix = field_of_span(span_of(prefix));
    body.cursor = or_empty(cursor);
    *report = NULL;
    if (text_check(span_of(prefix), NAME_SIZE_MAX, "prefix", error) ||
        text_check(span_of(cursor), NOTE_SIZE_MAX, "cursor", error))
        return DLOCK_INVALID;
    return ask_for_report(report, client, backend, DLOCK__V1__REQUEST__BODY_LIST, &body, error);
}

int dlock_diagnose(dlock_report **report, dlock_client *client, const char *backend,
                   dlock_error *error)
{
    Dlock__V1__Diagnose body = DLOCK__V1__DIAGNOSE__INIT;
    body.backend = or_empty(backend);
    return ask_for_report(report, client, backend, DLOCK__V1__REQUEST__BODY_DIAGNOSE, &body, error);
}

int dlock_break(uint32_t *broken, dlock_client *client, const char *backend, const char *name,
                uint64_t token, const char *reason, dlock_error *error)
{
    Dlock__V1__Revoke body = DLOCK__V1__REVOKE__INIT;
    body.backend = or_empty(backend);
    body.name = field_of_span(span_of(name));
    body.token = token;
    body.reason = field_of_span(span_of(reason));
    struct asking asking = {.kind = DLOCK__V1__REQUEST__BODY_REVOKE, .body = &body};
    int code = name_check(span_of(name), error);
    if (code == DLOCK_OK && !(code = text_check(span_of(reason), NOTE_SIZE_MAX, "reason", error)))
        code = ask_once(&asking, client, backend, error);
    if (broken)
        *broken = asking.count;
    return code;
}

int dlock_ping(dlock_client *client, dlock_error *error)
{
    Dlock__V1__Ping body = DLOCK__V1__PING__INIT;
    struct asking asking = {.kind = DLOCK__V1__REQUEST__BODY_PING, .body = &body};
    return ask_once(&asking, client, NULL, error);
}

int dlock_wait_ready(dlock_client *client, const char *backend, int64_t wait_ms, dlock_error *error)
{
    Dlock__V1__Ready body = DLOCK__V1__READY__INIT;
    body.backend = or_empty(backend);
    struct asking asking = {
        .kind = DLOCK__V1__REQUEST__BODY_READY, .body = &body, .wait_ms = wait_ms};
    int code = wait_check(wait_ms, error);
    return code ? code : ask_once(&asking, client, backend, error);
}

static void free_watch(dlock_watch *watch)
{
    dlock_report_free(watch->asking.report);
    dlock_report_free(watch->given);
    dlock_report_free(watch->latest);
    free(watch);
}

int dlock_watch_open(dlock_watch **opened, dlock_client *client, const char *backend,
                     const char *name, dlock_error *error)
{
    *opened = NULL;
    if (name_check(span_of(name), error) || backend_name_check(backend, error))
        return DLOCK_INVALID;
    dlock_watch *watch = calloc(1, sizeof *watch + strlen(or_empty(backend)) + strlen(name) + 2);
    if (!watch)
        return error_no_memory(error);
    char *name_copy = stpcpy(watch->text, or_empty(backend)) + 1;
    stpcpy(name_copy, name);
    dlock__v1__watch__init(&watch->body);
    watch->body.backend = watch->text;
    watch->body.name = field_of_span(span_of(name_copy));
    watch->asking.kind = DLOCK__V1__REQUEST__BODY_WATCH;
    watch->asking.body = &watch->body;

    int code = client_enter(client, error);
    if (code == DLOCK_OK) {
        code = ask(&watch->asking, client, error);
        client->references += code == DLOCK_OK;
        client_leave(client);
    }
    if (code)
        free_watch(watch);
    else
        *opened = watch;
    return code;
}

static bool has_news(const dlock_watch *watch)
{
    return watch->latest && !(watch->given && report_same_holders(watch->given, watch->latest));
}

int dlock_watch_next(dlock_report **report, dlock_watch *watch, int64_t wait_ms, dlock_error *error)
{
    *report = NULL;
    int code = client_enter(watch ? watch->asking.client : NULL, error);
    if (!watch || code)
        return code;
    struct asking *asking = &watch->asking;
    dlock_client *client = asking->client;
    uint64_t until = client_time_after(client, wait_ms);
    while (!asking->failure.code && !has_news(watch) && io_world(client->io)->agenda.now < until)
        io_sleep(client->io, &asking->sleepers, until);

    if (asking->failure.code) {
        code = error_copy(error, &asking->failure);
    } else if (has_news(watch)) {
        dlock_report_free(watch->given);
        watch->given = watch->latest;
        *report = asking->report;
        asking->report = watch->latest = NULL;
    } else {
        code = error_set(error, DLOCK_BUSY, "the lock's holders did not change during the wait");
    }
    client_leave(client);
    return code;
}

void dlock_watch_free(dlock_watch *watch)
{
    if (!watch || client_enter(watch->asking.client, NULL))
        return;
    dlock_client *client = watch->asking.client;
    call_cancel(&watch->asking.call);
    call_end(&watch->asking.call);
    free_watch(watch);
    client->references--;
    client_leave(client);
}
