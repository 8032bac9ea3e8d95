/* A client's requests, as calls on the engine. */
#include "api/service.h"
#include "core/bounds.h"
#include "core/hold.h"
#include "core/inquiry.h"
#include "core/topic.h"

/* `claim` is NULL for a first request. */
static int take(struct session *session, uint64_t id, const Dlock__V1__Acquire *acquire,
                const struct claim *claim, dlock_error *error)
{
    if (acquire->base.n_unknown_fields > 0)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "this agent (" DLOCK_VERSION ") does not know an option of the request: "
                         "upgrade it");
    struct span names[HOLD_NAMES_MAX];
    for (size_t i = 0; i < earlier(acquire->n_names, HOLD_NAMES_MAX); i++)
        names[i] = span_of_field(acquire->names[i]);
    struct order order = {
        .backend = acquire->backend,
        .names = names,
        .name_count = acquire->n_names,
        .wait_ms = acquire->wait_ms,
        .min_hold_ms = acquire->min_hold_ms,
        .max_hold_ms = acquire->max_hold_ms,
        .permits = acquire->permits,
        .shared = acquire->shared,
        .fair = acquire->fair,
        .note = span_of_field(acquire->note),
    };
    return claim ? hold_claim(session, id, &order, claim, error)
                 : hold_acquire(session, id, &order, error);
}

static int take_over(struct session *session, uint64_t id, const Dlock__V1__Claim *message,
                     dlock_error *error)
{
    if (!message->acquire || later(message->valid_until_us, message->limit_us) > CLOCK_MAX)
        return error_set(error, DLOCK_INVALID,
                         "the claim lacks its Acquire, or its times are wrong");
    struct claim claim = {
        .ticket = span_of_field(message->ticket),
        .attempt = message->attempt,
        .valid_until = message->valid_until_us,
        .limit = message->limit_us,
    };
    if (take(session, id, message->acquire, &claim, error) == DLOCK_OK)
        return DLOCK_OK;
    /* A Release may follow under the same id, and the client cannot tell whose answer this is. */
    return error->code = DLOCK_LOST;
}

static int ask(struct session *session, const Dlock__V1__Request *request, dlock_error *error)
{
    struct question question = {.name = span_of(NULL), .text = span_of(NULL)};
    if (request->body_case == DLOCK__V1__REQUEST__BODY_INSPECT) {
        question.kind = QUERY_INSPECT;
        question.backend = request->inspect->backend;
        question.name = span_of_field(request->inspect->name);
    } else if (request->body_case == DLOCK__V1__REQUEST__BODY_LIST) {
        question.kind = QUERY_LIST;
        question.backend = request->list->backend;
        question.name = span_of_field(request->list->prefix);
        question.text = span_of(request->list->cursor);
    } else if (request->body_case == DLOCK__V1__REQUEST__BODY_REVOKE) {
        question.kind = QUERY_REVOKE;
        question.backend = request->revoke->backend;
        question.name = span_of_field(request->revoke->name);
        question.text = span_of_field(request->revoke->reason);
        question.token = request->revoke->token;
    } else {
        question.kind = QUERY_DIAGNOSE;
        question.backend = request->diagnose->backend;
    }
    return inquiry_start(session, request->id, &question, error);
}

int request_dispatch(struct session *session, const Dlock__V1__Request *request, dlock_error *error)
{
    uint64_t id = request->id;
    switch (request->body_case) {
    case DLOCK__V1__REQUEST__BODY_ACQUIRE:
        return take(session, id, request->acquire, NULL, error);
    case DLOCK__V1__REQUEST__BODY_CLAIM:
        return take_over(session, id, request->claim, error);
    case DLOCK__V1__REQUEST__BODY_RELEASE:
        return hold_release(session, id, !request->release->unconfirmed, error);
    case DLOCK__V1__REQUEST__BODY_CANCEL:
        session_cancel(session, id);
        return DLOCK_OK;
    case DLOCK__V1__REQUEST__BODY_CONFIRM_LOSS:
        hold_confirm_loss(session, id);
        return DLOCK_OK;
    case DLOCK__V1__REQUEST__BODY_PING:
        if (id)
            session->events->done(session, id, 0);
        return DLOCK_OK;
    case DLOCK__V1__REQUEST__BODY_INSPECT:
    case DLOCK__V1__REQUEST__BODY_LIST:
    case DLOCK__V1__REQUEST__BODY_REVOKE:
    case DLOCK__V1__REQUEST__BODY_DIAGNOSE:
        return ask(session, request, error);
    case DLOCK__V1__REQUEST__BODY_WATCH:
        return topic_watch(session, id, request->watch->backend,
                           span_of_field(request->watch->name), error);
    case DLOCK__V1__REQUEST__BODY_READY:
        return readiness_await(session, id, request->ready->backend, request->ready->wait_ms,
                               error);
    case DLOCK__V1__REQUEST__BODY_HELLO:
        return error_set(error, DLOCK_INVALID, "Hello was sent twice");
    default:
        return error_set(error, DLOCK_UNSUPPORTED,
                         "this agent (" DLOCK_VERSION ") does not know the request: upgrade it");
    }
}
