#include "backends/redis/conn.h"

#include "backends/redis/login.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum state { RESTING, CONNECTING, GREETING, READY, FAILING, CLOSED };

enum { SCRIPTS_MAX = 8 };

struct awaited {
    redis_reply_fn *done;
    void *context;
};

struct redis_conn {
    const struct redis_site *site;
    const struct redis_conn_handler *handler;
    void *context;
    enum redis_purpose purpose;
    struct io_endpoint endpoint;
    char host[REDIS_HOST_SIZE], name[REDIS_HOST_SIZE + 8];

    enum state state;
    bool calling_back; /* Closing must then leave the freeing to the caller of the callback. */
    struct io_conn *socket;
    redisReader *reader;
    struct redis_command scratch;
    struct buffer awaited; /* Of struct awaited; the first `answered` are done with. */
    size_t answered;
    const struct redis_script *scripts[SCRIPTS_MAX];
    struct redis_hello hello;
    dlock_error trouble;

    struct task task;
    struct timer timer;
    unsigned failures;
    uint64_t began_at, ready_at, failing_since, quiet_since, setup_time;
};

static struct agenda *agenda_of(const struct redis_conn *conn)
{
    return &conn->site->backend->world->agenda;
}

static size_t awaited_count(const struct redis_conn *conn)
{
    return conn->awaited.size / sizeof(struct awaited);
}

static struct awaited *awaited_at(const struct redis_conn *conn, size_t index)
{
    return (struct awaited *)conn->awaited.bytes + index;
}

static void call_back(struct redis_conn *conn, const redisReply *reply)
{
    struct awaited next = *awaited_at(conn, conn->answered++);
    if (conn->answered * 2 >= awaited_count(conn)) {
        buffer_consume(&conn->awaited, conn->answered * sizeof next);
        conn->answered = 0;
    }
    if (next.done)
        next.done(next.context, reply);
}

static void destroy(struct redis_conn *conn)
{
    redis_command_free(&conn->scratch);
    buffer_free(&conn->awaited);
    free(conn);
}

static void end_callbacks(struct redis_conn *conn)
{
    conn->calling_back = false;
    if (conn->state == CLOSED)
        destroy(conn);
}

static void hang_up(struct redis_conn *conn)
{
    if (conn->socket)
        io_disconnect(conn->socket);
    if (conn->reader)
        redisReaderFree(conn->reader);
    conn->socket = NULL;
    conn->reader = NULL;
    timer_stop(agenda_of(conn), &conn->timer);
    task_cancel(&conn->task);
}

/* Failing and trying again */

static void connect_now(struct redis_conn *conn);

/* For a lease after a working connection ends, holds depend on the next one, so attempts are short
 * and frequent. */
static bool hurried(const struct redis_conn *conn)
{
    return conn->ready_at &&
           agenda_of(conn)->now < conn->failing_since + conn->site->backend->lease_us;
}

static void on_rested(struct timer *timer)
{
    connect_now(container_of(timer, struct redis_conn, timer));
}

static void report_failure(struct task *task)
{
    struct redis_conn *conn = container_of(task, struct redis_conn, task);
    struct backend *backend = conn->site->backend;
    conn->calling_back = true;
    while (conn->state != CLOSED && awaited_count(conn) > 0)
        call_back(conn, NULL);
    if (conn->state != CLOSED) {
        buffer_free(&conn->awaited);
        uint64_t longest = earlier(backend->lease_us / (hurried(conn) ? 40 : 10), SECOND);
        uint64_t pause = world_backoff(backend->world, conn->failures++, 2 * MILLISECOND, longest);
        conn->state = RESTING;
        timer_start(agenda_of(conn), &conn->timer, agenda_of(conn)->now + pause, on_rested);
        dlock_error cause = conn->trouble;
        conn->handler->down(conn->context, &cause);
    }
    end_callbacks(conn);
}

void redis_conn_fail(struct redis_conn *conn, const dlock_error *cause)
{
    if (conn->state == FAILING)
        return;
    uint64_t now = agenda_of(conn)->now;
    if (conn->state == READY && now > conn->ready_at + backend_margin(conn->site->backend))
        conn->failures = 0;
    if (conn->failures == 0)
        conn->failing_since = now;
    hang_up(conn);
    conn->state = FAILING;
    conn->trouble = *cause;
    task_defer(agenda_of(conn), &conn->task, report_failure);
}

static void fail_for_memory(struct redis_conn *conn)
{
    dlock_error cause;
    error_no_memory(&cause);
    redis_conn_fail(conn, &cause);
}

static void fail_to_reach(struct redis_conn *conn, int code, const char *why)
{
    const char *remedy = "";
    if (code == DLOCK_UNAVAILABLE && conn->state != READY && !conn->ready_at) {
        if (conn->endpoint.tls)
            remedy = "; check the address, and that the server runs and speaks TLS";
        else if (conn->state == GREETING)
            remedy = "; if the server wants TLS, use rediss://";
        else
            remedy = "; check the address, and that the server runs";
    }
    dlock_error cause;
    error_set(&cause, code, "%s %s at %s: %s%s",
              conn->state == READY ? "lost the connection to" : "cannot connect to",
              conn->purpose == REDIS_FOR_VOTES ? "the sentinel" : "Redis", conn->name, why, remedy);
    redis_conn_fail(conn, &cause);
}

static void on_connect_overdue(struct timer *timer)
{
    fail_to_reach(container_of(timer, struct redis_conn, timer), DLOCK_UNAVAILABLE,
                  "no answer in time");
}

/* Short enough that a renewal on a new connection still comes before the deadline. */
static uint64_t patience(const struct redis_conn *conn)
{
    return later(earlier(conn->site->backend->lease_us / 4, 5 * SECOND), 2 * conn->setup_time);
}

/* The timer is not moved at each reply, only when it fires. */
static void check_silence(struct timer *timer)
{
    struct redis_conn *conn = container_of(timer, struct redis_conn, timer);
    uint64_t limit = conn->quiet_since + patience(conn);
    if (awaited_count(conn) == 0)
        return;
    if (agenda_of(conn)->now < limit)
        timer_start(agenda_of(conn), timer, limit, check_silence);
    else
        fail_to_reach(conn, DLOCK_UNAVAILABLE, "it stopped answering");
}

/* Sending */

static void send_head(struct redis_conn *conn, char type, size_t size)
{
    char head[1 + DECIMAL_SIZE_MAX + 2] = {type};
    size_t used = 1 + redis_decimal(head + 1, size);
    head[used++] = '\r';
    head[used++] = '\n';
    io_send(conn->socket, head, used);
}

/* Sends the words of `first`, if there is one, and of `rest` as one command. */
static void transmit(struct redis_conn *conn, struct redis_command *first,
                     struct redis_command *rest, redis_reply_fn *done, void *context)
{
    uint64_t now = agenda_of(conn)->now;
    if (awaited_count(conn) == 0)
        conn->quiet_since = now;
    buffer_append(&conn->awaited, &(struct awaited){done, context}, sizeof(struct awaited));
    if (conn->awaited.failed || rest->words.failed || (first && first->words.failed))
        fail_for_memory(conn);
    if (conn->socket) {
        send_head(conn, '*', rest->count + (first ? first->count : 0));
        if (first)
            io_send(conn->socket, first->words.bytes, first->words.size);
        io_send(conn->socket, rest->words.bytes, rest->words.size);
        if (!timer_running(&conn->timer))
            timer_start(agenda_of(conn), &conn->timer, now + patience(conn), check_silence);
    }
    redis_command_clear(rest);
    redis_command_clear(&conn->scratch);
}

void redis_send(struct redis_conn *conn, struct redis_command *command, redis_reply_fn *done,
                void *context)
{
    transmit(conn, NULL, command, done, context);
}

void redis_send_words(struct redis_conn *conn, const char *const *words, redis_reply_fn *done,
                      void *context)
{
    for (; *words; words++)
        redis_add_text(&conn->scratch, *words);
    transmit(conn, NULL, &conn->scratch, done, context);
}

/* Whether this connection has sent the script's source. From now on it has. */
static bool introduce(struct redis_conn *conn, const struct redis_script *script)
{
    for (size_t i = 0; i < SCRIPTS_MAX; i++) {
        if (conn->scripts[i] == script)
            return true;
        if (!conn->scripts[i]) {
            conn->scripts[i] = script;
            break;
        }
    }
    return false;
}

void redis_eval(struct redis_conn *conn, const struct redis_script *script,
                struct redis_command *command, redis_reply_fn *done, void *context)
{
    bool known = introduce(conn, script);
    redis_add_text(&conn->scratch, known ? "EVALSHA" : "EVAL");
    redis_add_text(&conn->scratch, known ? script->sha1 : script->source);
    transmit(conn, &conn->scratch, command, done, context);
}

void redis_forget(struct redis_conn *conn, const void *context)
{
    for (size_t i = conn->answered; i < awaited_count(conn); i++)
        if (awaited_at(conn, i)->context == context)
            awaited_at(conn, i)->done = NULL;
}

/* Logging in */

static bool accepted(struct redis_conn *conn, enum login_step step, const redisReply *reply)
{
    dlock_error cause;
    if (reply && login_judge(conn->purpose, step, reply, conn->name, &cause) != DLOCK_OK)
        redis_conn_fail(conn, &cause);
    return conn->state == GREETING;
}

static void on_auth(void *context, const redisReply *reply)
{
    accepted(context, LOGIN_AUTH, reply);
}

static void on_select(void *context, const redisReply *reply)
{
    accepted(context, LOGIN_SELECT, reply);
}

static void on_hello(void *context, const redisReply *reply)
{
    struct redis_conn *conn = context;
    if (!accepted(conn, LOGIN_HELLO, reply))
        return;
    conn->hello = login_read_hello(reply);
    conn->state = READY;
    conn->ready_at = agenda_of(conn)->now;
    conn->setup_time = earlier(conn->ready_at - conn->began_at, conn->site->backend->lease_us / 5);
    conn->site->backend->reached = true;
    timer_stop(agenda_of(conn), &conn->timer);
    conn->handler->ready(conn->context);
}

static void on_opened(void *context)
{
    static redis_reply_fn *const answers[] = {on_auth, on_select, on_hello};
    struct redis_conn *conn = context;
    conn->state = GREETING;
    for (enum login_step step = LOGIN_AUTH; step <= LOGIN_HELLO && conn->socket; step++) {
        dlock_error cause;
        if (login_ask(conn->site, conn->purpose, step, &conn->scratch, &cause) != DLOCK_OK)
            redis_conn_fail(conn, &cause);
        else if (conn->scratch.count)
            transmit(conn, NULL, &conn->scratch, answers[step], conn);
    }
}

/* Receiving */

static void deliver(struct redis_conn *conn, const redisReply *reply)
{
    if (conn->purpose == REDIS_FOR_MESSAGES && span_is(redis_span(redis_at(reply, 0)), "message")) {
        conn->handler->message(conn->context, redis_span(redis_at(reply, 1)),
                               redis_span(redis_at(reply, 2)));
    } else if (awaited_count(conn) == 0) {
        dlock_error cause;
        redis_explain(reply, conn->name, &cause);
        redis_conn_fail(conn, &cause);
    } else if (redis_error_is(reply, "NOSCRIPT")) {
        fail_to_reach(conn, DLOCK_UNAVAILABLE, "it has dropped its scripts");
    } else {
        call_back(conn, reply);
    }
}

static void on_received(void *context, const char *bytes, size_t size)
{
    struct redis_conn *conn = context;
    conn->quiet_since = agenda_of(conn)->now;
    conn->calling_back = true;
    bool readable = redisReaderFeed(conn->reader, bytes, size) == REDIS_OK;
    while (readable && conn->reader) {
        void *reply = NULL;
        readable = redisReaderGetReply(conn->reader, &reply) == REDIS_OK;
        if (!reply)
            break;
        deliver(conn, reply);
        freeReplyObject(reply);
    }
    if (!readable)
        fail_to_reach(conn, DLOCK_UNAVAILABLE,
                      "what answers there does not speak Redis's protocol");
    end_callbacks(conn);
}

static void on_closed(void *context, const dlock_error *cause)
{
    struct redis_conn *conn = context;
    conn->socket = NULL;
    fail_to_reach(conn, cause->code, cause->message);
}

/* Opening and closing */

static void connect_now(struct redis_conn *conn)
{
    static const struct io_handler handler = {on_opened, on_received, on_closed};
    uint64_t quick = later(conn->site->backend->lease_us / 15, 2 * conn->setup_time);
    uint64_t limit = hurried(conn) ? earlier(quick, 3 * SECOND) : 3 * SECOND;
    memset((void *)conn->scripts, 0, sizeof conn->scripts);
    conn->state = CONNECTING;
    conn->began_at = agenda_of(conn)->now;
    timer_start(agenda_of(conn), &conn->timer, conn->began_at + limit, on_connect_overdue);
    conn->reader = redisReaderCreate();
    if (conn->reader)
        conn->socket = io_connect(conn->site->io, &conn->endpoint, &handler, conn);
    if (!conn->socket)
        fail_for_memory(conn);
}

static void connect_first(struct task *task)
{
    connect_now(container_of(task, struct redis_conn, task));
}

struct redis_conn *redis_conn_open(const struct redis_site *site,
                                   const struct io_endpoint *endpoint, enum redis_purpose purpose,
                                   const struct redis_conn_handler *handler, void *context)
{
    struct redis_conn *conn = malloc(sizeof *conn);
    if (!conn)
        return NULL;
    *conn = (struct redis_conn){.site = site,
                                .handler = handler,
                                .context = context,
                                .purpose = purpose,
                                .endpoint = {conn->host, endpoint->port, endpoint->tls}};
    (void)snprintf(conn->host, sizeof conn->host, "%s", endpoint->host);
    (void)snprintf(conn->name, sizeof conn->name, strchr(conn->host, ':') ? "[%s]:%u" : "%s:%u",
                   endpoint->host, endpoint->port);
    error_set(&conn->trouble, DLOCK_UNAVAILABLE, "%s at %s has not answered yet",
              purpose == REDIS_FOR_VOTES ? "the sentinel" : "Redis", conn->name);
    task_defer(agenda_of(conn), &conn->task, connect_first);
    return conn;
}

void redis_conn_close(struct redis_conn *conn)
{
    if (!conn)
        return;
    hang_up(conn);
    conn->state = CLOSED;
    if (!conn->calling_back)
        destroy(conn);
}

void redis_conn_recheck(struct redis_conn *conn)
{
    if (conn->state == READY)
        io_recheck_address(conn->socket);
}

bool redis_conn_ready(const struct redis_conn *conn)
{
    return conn->state == READY;
}

const dlock_error *redis_conn_trouble(const struct redis_conn *conn)
{
    return &conn->trouble;
}

const char *redis_conn_name(const struct redis_conn *conn)
{
    return conn->name;
}

const struct io_endpoint *redis_conn_endpoint(const struct redis_conn *conn)
{
    return &conn->endpoint;
}

const struct redis_hello *redis_conn_hello(const struct redis_conn *conn)
{
    return &conn->hello;
}
