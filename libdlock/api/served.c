/* The engine's end of a connection: the handshake, and the engine's answers as replies. */
#include "api/service.h"
#include "api/wire_report.h"

#include <stdlib.h>

static dlock_session *served_of(struct session *session)
{
    return container_of(session, dlock_session, core);
}

/* Once a reply has been lost for want of memory, none may follow: a Deadline must never overtake a
 * Lost. The client's own clock then ends its holds. */
static void flush(struct task *task)
{
    dlock_session *session = container_of(task, dlock_session, flush);
    struct buffer *out = &session->out;
    if (out->size > 0)
        session->send(session->context, out->bytes, out->size);
    buffer_consume(out, out->size);
}

static void reply(dlock_session *session, uint64_t id, Dlock__V1__Reply__BodyCase kind, void *body)
{
    Dlock__V1__Reply message = DLOCK__V1__REPLY__INIT;
    message.id = id;
    message.body_case = kind;
    message.done = body; /* Every body is a pointer in one union. */
    wire_put(&session->out, &message.base);
    task_defer(&session->core.engine->world->agenda, &session->flush, flush);
}

static void send_granted(struct session *session, uint64_t id, const struct grant *grant)
{
    Dlock__V1__Granted body = DLOCK__V1__GRANTED__INIT;
    body.tokens = (uint64_t *)grant->tokens;
    body.n_tokens = grant->token_count;
    body.lease = grant->lease;
    body.valid_until_us = grant->valid_until;
    body.limit_us = grant->limit;
    body.margin_us = grant->margin;
    body.ticket = field_of_span(grant->ticket);
    reply(served_of(session), id, DLOCK__V1__REPLY__BODY_GRANTED, &body);
}

static void send_done(struct session *session, uint64_t id, uint32_t count)
{
    Dlock__V1__Done body = DLOCK__V1__DONE__INIT;
    body.count = count;
    reply(served_of(session), id, DLOCK__V1__REPLY__BODY_DONE, &body);
}

static void send_failed(struct session *session, uint64_t id, const dlock_error *error)
{
    Dlock__V1__Failed body = DLOCK__V1__FAILED__INIT;
    body.code = (Dlock__V1__Code)-error->code;
    body.message = (char *)error->message;
    body.retry_after_ms = error->retry_after_ms;
    reply(served_of(session), id, DLOCK__V1__REPLY__BODY_FAILED, &body);
}

static void send_lost(struct session *session, uint64_t id, const dlock_error *cause)
{
    Dlock__V1__Lost body = DLOCK__V1__LOST__INIT;
    body.message = (char *)cause->message;
    reply(served_of(session), id, DLOCK__V1__REPLY__BODY_LOST, &body);
}

static void send_deadline(struct session *session, uint64_t lease, uint64_t valid_until)
{
    Dlock__V1__Deadline body = DLOCK__V1__DEADLINE__INIT;
    body.lease = lease;
    body.valid_until_us = valid_until;
    reply(served_of(session), 0, DLOCK__V1__REPLY__BODY_DEADLINE, &body);
}

static void send_report(struct session *session, uint64_t id, const dlock_report *report,
                        bool findings)
{
    struct arena arena = {0};
    void *body = findings ? (void *)findings_of_report(report, &arena)
                          : (void *)listing_of_report(report, &arena);
    dlock_error failure;
    if (body) {
        reply(served_of(session), id,
              findings ? DLOCK__V1__REPLY__BODY_REPORT : DLOCK__V1__REPLY__BODY_LISTING, body);
    } else {
        error_no_memory(&failure);
        send_failed(session, id, &failure);
    }
    arena_free(&arena);
}

static const struct session_events events = {
    .granted = send_granted,
    .done = send_done,
    .failed = send_failed,
    .lost = send_lost,
    .deadline = send_deadline,
    .report = send_report,
};

static int greet(dlock_session *session, const Dlock__V1__Request *request, dlock_error *error)
{
    if (request->body_case != DLOCK__V1__REQUEST__BODY_HELLO)
        return error_set(error, DLOCK_INVALID, "the first request must be Hello");
    const Dlock__V1__Hello *hello = request->hello;
    if (hello->min_version > PROTOCOL_VERSION || hello->max_version < PROTOCOL_VERSION)
        return error_set(
            error, DLOCK_UNSUPPORTED,
            "the client speaks protocol versions %u to %u, and this agent (" DLOCK_VERSION
            ") version %d: upgrade the %s",
            hello->min_version, hello->max_version, PROTOCOL_VERSION,
            hello->min_version > PROTOCOL_VERSION ? "agent" : "client");
    uint32_t pid = hello->pid ? hello->pid : (uint32_t)session->core.peer.pid;
    session->core.caller =
        caller_new(span_of_field(hello->host), pid, span_of_field(hello->command));
    if (!session->core.caller)
        return error_no_memory(error);

    Dlock__V1__Welcome body = DLOCK__V1__WELCOME__INIT;
    body.version = PROTOCOL_VERSION;
    body.agent_version = DLOCK_VERSION;
    reply(session, 0, DLOCK__V1__REPLY__BODY_WELCOME, &body);
    return DLOCK_OK;
}

static int handle(struct wire_reader *reader, const ProtobufCMessage *message, dlock_error *error)
{
    dlock_session *session = container_of(reader, dlock_session, reader);
    const Dlock__V1__Request *request = (const Dlock__V1__Request *)message;
    if (request->clock_us > CLOCK_MAX)
        return error_set(error, DLOCK_INVALID, "a request's clock_us is above 2^62");
    bool greeting = !session->core.caller;
    int code = greeting ? greet(session, request, error) : DLOCK_OK;
    if (code)
        return code;
    /* If this request waited for a frozen agent, its reading would put the client's next deadline
     * in the past. A Deadline for no lease draws a Ping, with a fresh one. */
    if (request->clock_us > 0 && session_see_clock(&session->core, request->clock_us))
        send_deadline(&session->core, 0, 0);
    if (greeting)
        return DLOCK_OK;

    dlock_error failure;
    if (request_dispatch(&session->core, request, &failure) == DLOCK_OK)
        return session->out.failed ? error_no_memory(error) : DLOCK_OK;
    /* A failure with id 0 refuses the whole connection. */
    if (request->id == 0)
        return error_copy(error, &failure);
    send_failed(&session->core, request->id, &failure);
    return DLOCK_OK;
}

/* Says why the connection is about to end, while the client can still hear it. */
static int refuse(dlock_session *session, const dlock_error *cause, dlock_error *error)
{
    send_failed(&session->core, 0, cause);
    task_cancel(&session->flush);
    flush(&session->flush);
    return error_copy(error, cause);
}

static void free_session(dlock_session *session)
{
    task_cancel(&session->flush);
    buffer_free(&session->out);
    buffer_free(&session->reader.partial);
    free(session);
}

int served_open(dlock_session **opened, dlock_service *service, const dlock_peer *peer,
                dlock_send_fn send, void *context, dlock_error *error)
{
    dlock_session *session = malloc(sizeof *session);
    if (!session)
        return error_no_memory(error);
    *session = (dlock_session){
        .service = service,
        .reader = {.type = &dlock__v1__request__descriptor,
                   .size_max = REQUEST_SIZE_MAX,
                   .handle = handle},
        .send = send,
        .context = context,
    };
    wire_put_greeting(&session->out);
    dlock_error cause;
    if (session_init(&session->core, &service->engine, &events, peer, &cause)) {
        refuse(session, &cause, error);
        free_session(session);
        return cause.code;
    }
    task_defer(&service->engine.world->agenda, &session->flush, flush);
    *opened = session;
    return DLOCK_OK;
}

int served_receive(dlock_session *session, const void *bytes, size_t size, dlock_error *error)
{
    dlock_error cause;
    if (wire_read(&session->reader, bytes, size, &cause))
        return refuse(session, &cause, error);
    return DLOCK_OK;
}

void served_close(dlock_session *session, enum dlock_session_end end)
{
    session_close(&session->core,
                  end == DLOCK_CLIENT_CLOSED ? REQUEST_CLIENT_CLOSED : REQUEST_CLIENT_DROPPED);
    free_session(session);
}
