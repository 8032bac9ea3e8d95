/* Invariant: a session ends as DLOCK_CLIENT_CLOSED, which frees its locks at once, only if the
 * client's end closed before the agent touched its own. Only the receiving side ends a session.
 *
 * Locks are taken in this order: the service or the registry, a connection, NNG's own. */
#include "server/connection.h"

#include "server/backlog.h"
#include "server/log.h"

#include <nng/supplemental/util/platform.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* Most clients never fill the small buffer. The large one bounds a client's turn at the service. */
enum { SMALL_INPUT = 1024, LARGE_INPUT = 4 * 1024 };

/* A refused client gets time to write its first requests, or it would see a broken pipe in place of
 * the refusal. Few at once, since they use the back ends' spare descriptors. */
enum { LINGER_MS = 1000, LINGERING_MAX = 8 };

struct connection {
    struct connection *prev, *next;
    nng_stream *stream;
    dlock_peer peer;

    /* The receiving side's own. */
    dlock_session *session; /* NULL if it was refused. */
    nng_aio *receive;
    nng_time linger_end_ms;
    bool hung_up;
    char *large_input;

    pthread_mutex_t mutex; /* Guards the rest. */
    nng_aio *try_send;     /* Has no callback, and so wakes no thread. */
    nng_aio *flush;        /* In flight exactly while there is a backlog. */
    struct backlog backlog;
    bool unwritable;
    bool closed; /* By the agent. NNG never completes what is started on a closed stream. */
    bool ended;  /* The receiving side is done. */

    char small_input[SMALL_INPUT];
};

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t registry_emptied = PTHREAD_COND_INITIALIZER;
static struct connection *registry;
static _Atomic uint64_t open_count, refused_count, dropped_count, lingering_count;

/* Neither callback may wait for the other, since NNG runs them on a few shared threads. So the last
 * to finish frees the connection, and leaves the aios to NNG's reaper. */
static void destroy(struct connection *connection)
{
    nng_aio_free(connection->try_send);
    if (connection->receive)
        nng_aio_reap(connection->receive);
    if (connection->flush)
        nng_aio_reap(connection->flush);
    nng_stream_free(connection->stream);
    pthread_mutex_destroy(&connection->mutex);
    free(connection->large_input);
    free(connection);
}

static void close_locked(struct connection *connection)
{
    connection->closed = true;
    nng_stream_close(connection->stream);
}

static void report_drop(const struct connection *connection, const char *cause)
{
    dropped_count++;
    log_client_event("dropped the client with pid %d and uid %u: %s", connection->peer.pid,
                     connection->peer.uid, cause);
}

/* Sending */

static void flush_locked(struct connection *connection)
{
    nng_iov front = backlog_front(&connection->backlog);
    nng_aio_set_iov(connection->flush, 1, &front);
    nng_stream_send(connection->stream, connection->flush);
}

static void on_flushed(void *context)
{
    struct connection *connection = context;
    pthread_mutex_lock(&connection->mutex);
    if (nng_aio_result(connection->flush) != 0 || connection->closed) {
        /* The receiving side finds out whether the client is gone. */
        connection->unwritable = true;
        backlog_clear(&connection->backlog);
    } else {
        backlog_consume(&connection->backlog, nng_aio_count(connection->flush));
    }
    if (connection->backlog.size)
        flush_locked(connection);
    bool last = connection->ended && !connection->backlog.size;
    pthread_mutex_unlock(&connection->mutex);
    if (last)
        destroy(connection);
}

/* NNG writes at once if the socket has room. Cancelling takes back a send that had to queue. */
static size_t try_send_locked(struct connection *connection, const void *bytes, size_t size)
{
    nng_aio_set_iov(connection->try_send, 1, &(nng_iov){.iov_buf = (void *)bytes, .iov_len = size});
    nng_stream_send(connection->stream, connection->try_send);
    nng_aio_cancel(connection->try_send);
    nng_aio_wait(connection->try_send);
    return nng_aio_count(connection->try_send);
}

static void send_locked(struct connection *connection, const char *bytes, size_t size)
{
    bool flushing = connection->backlog.size > 0;
    size_t sent = flushing ? 0 : try_send_locked(connection, bytes, size);
    if (sent == size)
        return;
    if ((!connection->flush && nng_aio_alloc(&connection->flush, on_flushed, connection) != 0) ||
        !backlog_append(&connection->backlog, bytes + sent, size - sent)) {
        report_drop(connection, "it does not read its replies");
        close_locked(connection);
    } else if (!flushing) {
        flush_locked(connection);
    }
}

static void send_to_client(void *context, const void *bytes, size_t size)
{
    struct connection *connection = context;
    pthread_mutex_lock(&connection->mutex);
    if (!connection->closed && !connection->unwritable)
        send_locked(connection, bytes, size);
    pthread_mutex_unlock(&connection->mutex);
}

/* Receiving */

static void finish(struct connection *connection, enum dlock_session_end how)
{
    if (connection->session) {
        dlock_session_close(connection->session, how);
        open_count--;
    } else {
        lingering_count--;
    }

    pthread_mutex_lock(&registry_mutex);
    DL_DELETE(registry, connection);
    if (!registry)
        pthread_cond_signal(&registry_emptied);
    pthread_mutex_unlock(&registry_mutex);

    pthread_mutex_lock(&connection->mutex);
    close_locked(connection);
    connection->ended = true;
    bool last = !connection->backlog.size;
    pthread_mutex_unlock(&connection->mutex);
    if (last)
        destroy(connection);
}

static nng_iov input_of(struct connection *connection)
{
    if (connection->large_input)
        return (nng_iov){.iov_buf = connection->large_input, .iov_len = LARGE_INPUT};
    return (nng_iov){.iov_buf = connection->small_input, .iov_len = SMALL_INPUT};
}

static void receive_more(struct connection *connection)
{
    if (!connection->session) {
        nng_time now_ms = nng_clock();
        if (now_ms >= connection->linger_end_ms) {
            finish(connection, DLOCK_CLIENT_DROPPED);
            return;
        }
        nng_aio_set_timeout(connection->receive,
                            (nng_duration)(connection->linger_end_ms - now_ms));
    }
    nng_iov input = input_of(connection);
    nng_aio_set_iov(connection->receive, 1, &input);
    pthread_mutex_lock(&connection->mutex);
    bool closed = connection->closed;
    if (!closed)
        nng_stream_recv(connection->stream, connection->receive);
    pthread_mutex_unlock(&connection->mutex);
    if (closed)
        finish(connection, DLOCK_CLIENT_DROPPED);
}

static void on_receive_failed(struct connection *connection, int result)
{
    pthread_mutex_lock(&connection->mutex);
    bool by_client = !connection->closed && (result == NNG_ECONNSHUT || result == NNG_ECONNRESET);
    pthread_mutex_unlock(&connection->mutex);
    if (by_client && !connection->hung_up) {
        /* NNG reports a hang-up ahead of the client's last bytes, which may cancel a request. */
        connection->hung_up = true;
        receive_more(connection);
        return;
    }
    finish(connection, by_client ? DLOCK_CLIENT_CLOSED : DLOCK_CLIENT_DROPPED);
}

static void on_received(void *context)
{
    struct connection *connection = context;
    int result = nng_aio_result(connection->receive);
    if (result != 0) {
        on_receive_failed(connection, result);
        return;
    }
    size_t size = nng_aio_count(connection->receive);
    dlock_error error;
    if (connection->session &&
        dlock_session_receive(connection->session, input_of(connection).iov_buf, size, &error)) {
        report_drop(connection, error.message);
        finish(connection, DLOCK_CLIENT_DROPPED);
        return;
    }
    if (size == SMALL_INPUT && !connection->large_input)
        connection->large_input = malloc(LARGE_INPUT);
    receive_more(connection);
}

/* Opening and closing */

static int identify(dlock_peer *peer, nng_stream *stream)
{
    uint64_t uid, pid;
    int result = nng_stream_get_uint64(stream, NNG_OPT_IPC_PEER_UID, &uid);
    if (result == 0)
        result = nng_stream_get_uint64(stream, NNG_OPT_IPC_PEER_PID, &pid);
    if (result == 0)
        *peer = (dlock_peer){(uid_t)uid, (pid_t)pid, .may_break = uid == 0 || uid == geteuid()};
    return result;
}

static int create(struct connection **created, nng_stream *stream)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        nng_stream_free(stream);
        return NNG_ENOMEM;
    }
    connection->stream = stream;
    pthread_mutex_init(&connection->mutex, NULL);
    int result = identify(&connection->peer, stream);
    if (result == 0)
        result = nng_aio_alloc(&connection->receive, on_received, connection);
    if (result == 0)
        result = nng_aio_alloc(&connection->try_send, NULL, NULL);
    if (result == 0)
        *created = connection;
    else
        destroy(connection);
    return result;
}

void connection_open(dlock_service *service, nng_stream *stream)
{
    struct connection *connection = NULL;
    int result = create(&connection, stream);
    if (result != 0) {
        refused_count++;
        log_client_event("refused a client: %s", nng_strerror(result));
        return;
    }
    pthread_mutex_lock(&registry_mutex);
    DL_APPEND(registry, connection);
    pthread_mutex_unlock(&registry_mutex);

    dlock_error error;
    if (dlock_session_open(&connection->session, service, &connection->peer, send_to_client,
                           connection, &error) == 0) {
        open_count++;
    } else {
        connection->session = NULL;
        refused_count++;
        log_client_event("refused the client with pid %d and uid %u: %s", connection->peer.pid,
                         connection->peer.uid, error.message);
        if (lingering_count++ < LINGERING_MAX)
            connection->linger_end_ms = nng_clock() + LINGER_MS;
    }
    receive_more(connection);
}

void connections_drop_all(void)
{
    pthread_mutex_lock(&registry_mutex);
    for (struct connection *connection = registry; connection; connection = connection->next) {
        pthread_mutex_lock(&connection->mutex);
        close_locked(connection);
        pthread_mutex_unlock(&connection->mutex);
    }
    while (registry)
        pthread_cond_wait(&registry_emptied, &registry_mutex);
    pthread_mutex_unlock(&registry_mutex);
}

struct connection_counts connections_count(void)
{
    return (struct connection_counts){open_count, refused_count, dropped_count};
}
