#include "api/channel.h"

#include "api/tenure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PAUSE (5 * MILLISECOND)
#define LONGEST_PAUSE (200 * MILLISECOND)

/* The body may end `call`, but no other. */
#define each_call(channel)                                     \
    for (struct call *call = call_after(channel, NULL), *next; \
         call && (next = call_after(channel, call), true); call = next)

static struct call *call_after(const struct channel *channel, const struct call *call)
{
    struct map_node *node = call ? map_next(&call->node) : map_first(&channel->calls);
    return node ? container_of(node, struct call, node) : NULL;
}

static void abort_calls(struct channel *channel, const dlock_error *cause)
{
    each_call(channel)
        call->ops->abort(call, cause);
}

static void stop_using_connection(struct channel *channel)
{
    channel->open = false;
    task_cancel(&channel->flush);
    buffer_free(&channel->out);
    each_call(channel) {
        bool was_sent = call->sent;
        call->sent = false;
        if (was_sent && call->ops->disconnected)
            call->ops->disconnected(call);
    }
}

static void on_retry(struct timer *timer)
{
    struct channel *channel = container_of(timer, struct channel, retry);
    if (channel->retired && channel->conn)
        io_disconnect(channel->conn);
    channel->conn = NULL;
    channel->retired = false;
    if (map_count(&channel->calls) > 0)
        channel_connect(channel);
}

static void retry_after(struct channel *channel, uint64_t pause)
{
    struct agenda *agenda = channel_agenda(channel);
    timer_start(agenda, &channel->retry, agenda->now + pause, on_retry);
}

static void back_off(struct channel *channel)
{
    unsigned failures = channel->failures++;
    retry_after(channel, failures ? world_backoff(io_world(channel->io), failures - 1, FIRST_PAUSE,
                                                  LONGEST_PAUSE)
                                  : 0);
}

/* Closing would release the holds at once, so that waits until their holders have had notice. */
static void retire(struct channel *channel, const dlock_error *cause)
{
    error_set(&channel->last_failure, DLOCK_LOST,
              "the connection to the agent%s%s is unusable (%s)",
              channel->socket_path ? " at " : "", channel->socket_path ? channel->socket_path : "",
              cause->message);
    channel->retired = true;
    stop_using_connection(channel);
    abort_calls(channel, &channel->last_failure);
    if (channel->socket_path)
        retry_after(channel, later(channel->margin, LONGEST_PAUSE));
}

static void flush(struct task *task)
{
    struct channel *channel = container_of(task, struct channel, flush);
    struct buffer *out = &channel->out;
    dlock_error cause;
    int code = out->failed ? error_no_memory(&cause) : DLOCK_OK;
    if (code == DLOCK_OK && channel->session)
        code = served_receive(channel->session, out->bytes, out->size, &cause);
    else if (code == DLOCK_OK)
        io_send(channel->conn, out->bytes, out->size);
    buffer_consume(out, out->size);
    if (code)
        retire(channel, &cause);
}

void channel_send(struct channel *channel, uint64_t id, Dlock__V1__Request__BodyCase kind,
                  void *body)
{
    struct agenda *agenda = channel_agenda(channel);
    Dlock__V1__Request request = DLOCK__V1__REQUEST__INIT;
    request.id = id;
    request.clock_us = agenda->now;
    request.body_case = kind;
    request.ping = body; /* Every body is a pointer in one union. */
    wire_put(&channel->out, &request.base);
    task_defer(agenda, &channel->flush, flush);
}

static int handle(struct wire_reader *reader, const ProtobufCMessage *message, dlock_error *error)
{
    struct channel *channel = container_of(reader, struct channel, reader);
    const Dlock__V1__Reply *reply = (const Dlock__V1__Reply *)message;
    struct call *call = call_find(channel, reply->id);
    if (call && call->sent) {
        call->ops->reply(call, reply);
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_DEADLINE) {
        tenures_extend(channel, reply->deadline->lease, reply->deadline->valid_until_us);
        channel_send(channel, 0, DLOCK__V1__REQUEST__BODY_PING,
                     &(Dlock__V1__Ping)DLOCK__V1__PING__INIT);
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_WELCOME) {
        channel->failures = 0;
    } else if (reply->body_case == DLOCK__V1__REPLY__BODY_FAILED && reply->id == 0) {
        /* The agent closes the connection next. */
        error_of_reply(&channel->last_failure, reply->failed);
        abort_calls(channel, &channel->last_failure);
    }
    return DLOCK_OK;
}

static void on_received(void *context, const char *bytes, size_t size)
{
    struct channel *channel = context;
    dlock_error cause;
    if (channel->open && wire_read(&channel->reader, bytes, size, &cause))
        retire(channel, &cause);
}

static void on_sent_by_engine(void *context, const void *bytes, size_t size)
{
    on_received(context, (const char *)bytes, size);
}

static void say_hello(struct channel *channel)
{
    char host[CALLER_HOST_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    Dlock__V1__Hello hello = DLOCK__V1__HELLO__INIT;
    hello.min_version = hello.max_version = PROTOCOL_VERSION;
    hello.host = field_of_span(span_of(host));
    hello.pid = (uint32_t)getpid();
    hello.command = field_of_span(span_of(channel->command));
    wire_put_greeting(&channel->out);
    channel_send(channel, 0, DLOCK__V1__REQUEST__BODY_HELLO, &hello);
}

static void on_opened(void *context)
{
    struct channel *channel = context;
    if (channel->conn && channel->on_socket)
        channel->on_socket(channel->on_socket_context, io_descriptor(channel->conn));
    channel->open = channel->reached = true;
    channel->reader.greeted = false;
    buffer_free(&channel->reader.partial);
    say_hello(channel);
    each_call(channel)
        if (call->urgent)
            call->ops->send(call);
    each_call(channel)
        if (!call->urgent)
            call->ops->send(call);
}

static void on_closed(void *context, const dlock_error *cause)
{
    struct channel *channel = context;
    channel->conn = NULL;
    if (channel->retired)
        return;
    channel->last_failure = *cause;
    if (channel->open)
        stop_using_connection(channel);
    if (cause->code == DLOCK_DENIED) {
        dlock_error denied;
        error_set(
            &denied, DLOCK_DENIED,
            "this user may not open the agent's socket %s: join the socket's group, or change "
            "the agent's --socket-group or --socket-mode",
            channel->socket_path);
        abort_calls(channel, &denied);
    }
    back_off(channel);
}

void channel_connect(struct channel *channel)
{
    static const struct io_handler handler = {on_opened, on_received, on_closed};
    if (channel->conn || channel->session || timer_running(&channel->retry))
        return;
    if (channel->socket_path) {
        channel->conn = io_connect(channel->io, &(struct io_endpoint){.host = channel->socket_path},
                                   &handler, channel);
    } else if (served_open(&channel->session, channel->service,
                           &(dlock_peer){getuid(), getpid(), true}, on_sent_by_engine, channel,
                           NULL) == DLOCK_OK) {
        on_opened(channel);
    }
    if (!channel->conn && !channel->session) {
        error_no_memory(&channel->last_failure);
        retry_after(channel, LONGEST_PAUSE);
    }
}

void channel_drain(struct channel *channel)
{
    if (channel->conn)
        io_drain(channel->conn);
}

int channel_silence(const struct channel *channel, dlock_error *error)
{
    if (!channel->socket_path)
        return error_set(error, DLOCK_UNAVAILABLE, "the server did not answer in time");
    if (channel->open)
        return error_set(error, DLOCK_UNAVAILABLE,
                         "the agent at %s did not answer in time: check that it is not stopped",
                         channel->socket_path);
    return error_set(error, DLOCK_UNAVAILABLE,
                     "no agent answers at %s (%.200s): start one with `dlock agent --backend URL`, "
                     "or set DLOCK_URL",
                     channel->socket_path, channel->last_failure.message);
}

int channel_closed_error(dlock_error *error)
{
    return error_set(error, DLOCK_CLOSED, "the client is closed: open another");
}

void channel_init(struct channel *channel, struct io *io, const char *socket_path,
                  dlock_service *service)
{
    *channel = (struct channel){
        .io = io,
        .socket_path = socket_path,
        .service = service,
        .reader = {.type = &dlock__v1__reply__descriptor,
                   .size_max = REPLY_SIZE_MAX,
                   .handle = handle},
    };
    /* Arguments may hold secrets, and the whole fleet can read this. */
    (void)snprintf(channel->command, sizeof channel->command, "%s", program_invocation_short_name);
}

void channel_close(struct channel *channel)
{
    dlock_error closed;
    channel_closed_error(&closed);
    channel->closed = true;
    abort_calls(channel, &closed);
    if (channel->open && channel->out.size > 0)
        flush(&channel->flush);
    stop_using_connection(channel);
    if (channel->session)
        served_close(channel->session, DLOCK_CLIENT_CLOSED);
    if (channel->conn)
        io_disconnect(channel->conn);
    channel->session = NULL;
    channel->conn = NULL;
    timer_stop(channel_agenda(channel), &channel->retry);
    buffer_free(&channel->reader.partial);
}
