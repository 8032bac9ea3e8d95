/* The public calls that ask one question. */
#include "api/asking.h"
#include "api/wire_report.h"
#include "core/order.h"

static int ask_once(struct asking *asking, dlock_client *client, const char *backend,
                    dlock_error *error)
{
    int code = backend_name_check(backend, error);
    if (code || (code = client_enter(client, error)))
        return code;
    code = asking_ask(asking, client, error);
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
