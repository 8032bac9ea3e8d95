/* A connection: resolving, connecting, and moving bytes. It polls its own socket rather than use a
 * libuv stream, whose writes raise SIGPIPE on the application's threads. */
#include "core/buffer.h"
#include "io/loop.h"
#include "io/sockets.h"
#include "io/tls.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

enum { READ_SIZE = 32 * 1024 };

/* An address that drops packets must leave time for the name's others. */
#define ADDRESS_PATIENCE (300 * MILLISECOND)

/* One socket. libuv lets go of it later than we do. */
struct attempt {
    uv_poll_t poll;
    struct socket socket;
    int events;
};

struct lookup {
    uv_getaddrinfo_t request;
    struct io_conn *conn; /* NULL once that has gone. */
};

struct io_conn {
    struct io *io;
    const struct io_handler *handler;
    void *context;
    enum { CONN_CONNECTING, CONN_GREETING, CONN_OPEN, CONN_ENDED } state;
    struct task task; /* Starts it, flushes it, and at last frees it. */
    struct timer next_address;

    struct lookup *lookup;
    struct addrinfo *addresses, *address;
    struct attempt *attempt;
    const struct io_tls *tls_files;
    struct tls *tls;
    struct buffer plain, wire; /* To send; `plain` only with TLS. */
    char port[8];              /* Empty for a Unix socket. */
    char host[];
};

static struct agenda *agenda_of(const struct io_conn *conn)
{
    return &io_world(conn->io)->agenda;
}

static void free_attempt(uv_handle_t *handle)
{
    free(container_of(handle, struct attempt, poll));
}

static void end_attempt(struct io_conn *conn)
{
    timer_stop(agenda_of(conn), &conn->next_address);
    if (!conn->attempt)
        return;
    uv_close((uv_handle_t *)&conn->attempt->poll, free_attempt);
    socket_close(&conn->attempt->socket);
    conn->attempt = NULL;
}

static void free_conn(struct task *task)
{
    struct io_conn *conn = container_of(task, struct io_conn, task);
    uv_freeaddrinfo(conn->addresses);
    tls_free(conn->tls);
    buffer_free(&conn->plain);
    buffer_free(&conn->wire);
    free(conn);
}

static void end(struct io_conn *conn)
{
    conn->state = CONN_ENDED;
    end_attempt(conn);
    if (conn->lookup) {
        conn->lookup->conn = NULL;
        (void)uv_cancel((uv_req_t *)&conn->lookup->request);
    }
    task_defer(agenda_of(conn), &conn->task, free_conn);
}

static void fail(struct io_conn *conn, const dlock_error *cause)
{
    end(conn);
    conn->handler->closed(conn->context, cause);
}

static void fail_with_errno(struct io_conn *conn, int number)
{
    dlock_error cause;
    error_set(&cause, number == EACCES ? DLOCK_DENIED : DLOCK_UNAVAILABLE, "%s",
              number ? strerror(number) : "the other end closed the connection");
    fail(conn, &cause);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void poll_for(struct io_conn *conn, int events)
{
    if (conn->attempt->events != events)
        (void)uv_poll_start(&conn->attempt->poll, events, on_ready);
    conn->attempt->events = events;
}

/* A failure to write is left for the reader to find, after whatever the peer sent before it. */
static void write_out(struct io_conn *conn)
{
    if (conn->tls && conn->state == CONN_OPEN)
        tls_send(conn->tls, &conn->plain, &conn->wire);
    struct buffer *wire = &conn->wire;
    if (wire->size > 0 && !wire->failed) {
        ssize_t sent = send(conn->attempt->socket.fd, wire->bytes, wire->size, MSG_NOSIGNAL);
        if (sent >= 0 || (errno != EAGAIN && errno != EINTR && errno != ENOBUFS))
            buffer_consume(wire, sent >= 0 ? (size_t)sent : wire->size);
    }
}

static void flush(struct io_conn *conn)
{
    write_out(conn);
    if (conn->wire.failed)
        fail_with_errno(conn, ENOMEM);
    else
        poll_for(conn, conn->wire.size ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

static void flush_task(struct task *task)
{
    flush(container_of(task, struct io_conn, task));
}

void io_send(struct io_conn *conn, const void *bytes, size_t size)
{
    buffer_append(conn->tls ? &conn->plain : &conn->wire, bytes, size);
    task_defer(agenda_of(conn), &conn->task, flush_task);
}

void io_disconnect(struct io_conn *conn)
{
    if (conn->state == CONN_OPEN)
        write_out(conn);
    end(conn);
}

static void open_up(struct io_conn *conn)
{
    conn->state = CONN_OPEN;
    conn->handler->opened(conn->context);
}

static void decrypt(struct io_conn *conn, const char *bytes, size_t size)
{
    struct buffer plain = {0};
    dlock_error cause;
    int code = tls_receive(conn->tls, bytes, size, &plain, &conn->wire, &cause);
    task_defer(agenda_of(conn), &conn->task, flush_task);
    if (conn->state == CONN_GREETING && code == DLOCK_OK && tls_established(conn->tls))
        open_up(conn);
    if (conn->state == CONN_OPEN && plain.size > 0)
        conn->handler->received(conn->context, plain.bytes, plain.size);
    if (conn->state != CONN_ENDED && code)
        fail(conn, &cause);
    buffer_free(&plain);
}

/* True if it read something and the connection is still up. */
static bool read_in(struct io_conn *conn)
{
    char bytes[READ_SIZE];
    ssize_t got = recv(conn->attempt->socket.fd, bytes, sizeof bytes, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0) {
        fail_with_errno(conn, got < 0 ? errno : 0);
        return false;
    }
    /* Whether an answer came in time is judged by a clock that was read after it. */
    io_read_clock(conn->io);
    if (conn->tls)
        decrypt(conn, bytes, (size_t)got);
    else
        conn->handler->received(conn->context, bytes, (size_t)got);
    return conn->state != CONN_ENDED;
}

void io_drain(struct io_conn *conn)
{
    while (conn->state == CONN_OPEN && read_in(conn))
        continue;
}

static void connected(struct io_conn *conn)
{
    timer_stop(agenda_of(conn), &conn->next_address);
    poll_for(conn, UV_READABLE);
    if (conn->tls) {
        conn->state = CONN_GREETING;
        decrypt(conn, NULL, 0);
    } else {
        open_up(conn);
    }
}

/* Returns 0 if it is under way, or the reason for failure. */
static int begin_attempt(struct io_conn *conn, const struct sockaddr *address, socklen_t size)
{
    struct attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt)
        return ENOMEM;
    bool opened = socket_open(&attempt->socket, address->sa_family);
    int fd = attempt->socket.fd;
    int failure = opened ? -uv_poll_init(io_uv(conn->io), &attempt->poll, fd) : errno;
    if (failure) {
        if (opened)
            socket_close(&attempt->socket);
        free(attempt);
        return failure;
    }
    attempt->poll.data = conn;
    conn->attempt = attempt;
    if (address->sa_family != AF_UNIX)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connect(fd, address, size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

static void on_address_slow(struct timer *timer);

static void try_next_address(struct io_conn *conn, int failure)
{
    while ((conn->address = conn->address ? conn->address->ai_next : conn->addresses)) {
        end_attempt(conn);
        failure = begin_attempt(conn, conn->address->ai_addr, conn->address->ai_addrlen);
        if (failure)
            continue;
        poll_for(conn, UV_WRITABLE);
        if (conn->address->ai_next)
            timer_start(agenda_of(conn), &conn->next_address,
                        agenda_of(conn)->now + ADDRESS_PATIENCE, on_address_slow);
        return;
    }
    fail_with_errno(conn, failure);
}

static void on_address_slow(struct timer *timer)
{
    try_next_address(container_of(timer, struct io_conn, next_address), ETIMEDOUT);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct io_conn *conn = poll->data;
    if (conn->state == CONN_CONNECTING) {
        int failure = 0;
        (void)getsockopt(conn->attempt->socket.fd, SOL_SOCKET, SO_ERROR, &failure,
                         &(socklen_t){sizeof failure});
        if (failure || status < 0)
            try_next_address(conn, failure ? failure : ECONNABORTED);
        else
            connected(conn);
    } else if (status < 0) {
        while (read_in(conn))
            continue;
        if (conn->state != CONN_ENDED)
            fail_with_errno(conn, ECONNRESET);
    } else {
        if (events & UV_WRITABLE)
            task_defer(agenda_of(conn), &conn->task, flush_task);
        if (events & UV_READABLE)
            read_in(conn);
    }
}

static bool lists(const struct addrinfo *answers, const struct addrinfo *address)
{
    for (; answers; answers = answers->ai_next)
        if (answers->ai_addrlen == address->ai_addrlen &&
            memcmp(answers->ai_addr, address->ai_addr, address->ai_addrlen) == 0)
            return true;
    return false;
}

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *answers)
{
    struct lookup *lookup = container_of(request, struct lookup, request);
    struct io_conn *conn = lookup->conn;
    dlock_error cause;
    free(lookup);
    if (conn)
        conn->lookup = NULL;
    if (conn && conn->state == CONN_CONNECTING && status == 0) {
        conn->addresses = answers;
        try_next_address(conn, EADDRNOTAVAIL);
        return;
    }
    if (conn && conn->state == CONN_CONNECTING) {
        error_set(&cause, DLOCK_UNAVAILABLE, "its name does not resolve (%s)", uv_strerror(status));
        fail(conn, &cause);
    } else if (conn && status == 0 && !lists(answers, conn->address)) {
        error_set(&cause, DLOCK_UNAVAILABLE, "its name now stands for another address");
        fail(conn, &cause);
    }
    uv_freeaddrinfo(answers);
}

static bool look_up(struct io_conn *conn)
{
    struct lookup *lookup = calloc(1, sizeof *lookup);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    if (!lookup || uv_getaddrinfo(io_uv(conn->io), &lookup->request, on_resolved, conn->host,
                                  conn->port, &hints) != 0) {
        free(lookup);
        return false;
    }
    lookup->conn = conn;
    conn->lookup = lookup;
    return true;
}

void io_recheck_address(struct io_conn *conn)
{
    if (conn->state == CONN_OPEN && conn->address && !(conn->address->ai_flags & AI_NUMERICHOST) &&
        !conn->lookup)
        look_up(conn);
}

static void connect_unix(struct io_conn *conn)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", conn->host);
    int failure = begin_attempt(conn, (struct sockaddr *)&address, sizeof address);
    if (failure)
        fail_with_errno(conn, failure);
    else
        connected(conn);
}

static void start(struct task *task)
{
    struct io_conn *conn = container_of(task, struct io_conn, task);
    struct addrinfo numeric = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    dlock_error cause;
    if (conn->tls_files && tls_new(&conn->tls, conn->tls_files, conn->host, &cause))
        fail(conn, &cause);
    else if (!conn->port[0])
        connect_unix(conn);
    else if (getaddrinfo(conn->host, conn->port, &numeric, &conn->addresses) == 0)
        try_next_address(conn, EADDRNOTAVAIL);
    else if (!look_up(conn))
        fail_with_errno(conn, EINVAL);
}

struct io_conn *io_connect(struct io *io, const struct io_endpoint *endpoint,
                           const struct io_handler *handler, void *context)
{
    size_t host_size = strlen(endpoint->host) + 1;
    struct io_conn *conn = calloc(1, sizeof *conn + host_size);
    if (!conn)
        return NULL;
    conn->io = io;
    conn->handler = handler;
    conn->context = context;
    conn->tls_files = endpoint->tls;
    memcpy(conn->host, endpoint->host, host_size);
    if (endpoint->port)
        (void)snprintf(conn->port, sizeof conn->port, "%u", endpoint->port);
    task_defer(agenda_of(conn), &conn->task, start);
    return conn;
}

int io_descriptor(const struct io_conn *conn)
{
    return conn->attempt->socket.fd;
}
