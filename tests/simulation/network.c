/* Connections behave as TCP does: each direction delivers in order, a partition only delays, and
 * what was sent may arrive long after its sender has closed. Ends live until the run is over. */
#include "process.h"

#include "core/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DRIFT_PPM_MAX = 100 };

struct packet {
    struct list link;
    enum packet_kind { OPENED, DATA, CLOSED } kind;
    uint64_t at;
    size_t size;
    char bytes[];
};

struct io_conn {
    struct io *io;
    struct list link, remote_link;
    unsigned far_machine;
    struct io_conn *peer;
    const struct io_handler *handler; /* NULL until it is accepted. */
    void *context;
    bool closed, deaf;
    uint64_t stalled_until;
    struct list inbox;
    struct timer arrival;
    struct buffer out;
    struct task flush;
};

struct machine machines[MACHINES];
static struct list remote_ends;
static uint64_t usual_latency;

void network_begin(void)
{
    list_init(&remote_ends);
    usual_latency = one_in(4) ? 2 * MILLISECOND : 200;
    for (unsigned i = 0; i < MACHINES; i++)
        machines[i] =
            (struct machine){.drift_ppm = (int64_t)below(2 * DRIFT_PPM_MAX + 1) - DRIFT_PPM_MAX};
}

static bool is_local(const struct io_conn *conn)
{
    return conn->far_machine == conn->io->machine;
}

static uint64_t slowness_of(unsigned machine)
{
    return machines[machine].slow_until > true_now() ? below(machines[machine].slowness + 1) : 0;
}

static uint64_t latency(const struct io_conn *conn)
{
    if (is_local(conn))
        return 5 + below(50);
    return 20 + below(usual_latency) + slowness_of(conn->io->machine) +
           slowness_of(conn->far_machine);
}

static struct packet *first_packet(struct io_conn *conn)
{
    return list_empty(&conn->inbox) ? NULL : container_of(conn->inbox.next, struct packet, link);
}

static void on_arrival(struct timer *timer);

static void post(struct io_conn *to, enum packet_kind kind, const char *bytes, size_t size)
{
    if (!to || to->closed || to->deaf)
        return;
    struct packet *packet = malloc(sizeof *packet + size);
    if (!packet)
        abort();
    *packet = (struct packet){.kind = kind, .at = true_now() + latency(to), .size = size};
    memcpy(packet->bytes, bytes, size);
    run.digest = run.digest * 1000003 + packet->at + size;
    if (list_empty(&to->inbox))
        timer_start(&run.agenda, &to->arrival, packet->at, on_arrival);
    list_append(&to->inbox, &packet->link);
}

static void flush(struct task *task)
{
    struct io_conn *conn = container_of(task, struct io_conn, flush);
    size_t first = one_in(16) ? 1 + below(conn->out.size) : conn->out.size;
    post(conn->peer, DATA, conn->out.bytes, first);
    if (first < conn->out.size)
        post(conn->peer, DATA, conn->out.bytes + first, conn->out.size - first);
    conn->out.size = 0;
}

void io_send(struct io_conn *conn, const void *bytes, size_t size)
{
    if (conn->closed || size == 0)
        return;
    buffer_append(&conn->out, bytes, size);
    task_defer(&conn->io->world.agenda, &conn->flush, flush);
}

static void empty_inbox(struct io_conn *conn)
{
    timer_stop(&run.agenda, &conn->arrival);
    for (struct list *node; (node = list_pop(&conn->inbox));)
        free(container_of(node, struct packet, link));
}

static void close_end(struct io_conn *conn)
{
    conn->closed = true;
    empty_inbox(conn);
    task_cancel(&conn->flush);
    buffer_free(&conn->out);
    list_remove(&conn->link);
    list_remove(&conn->remote_link);
}

void io_disconnect(struct io_conn *conn)
{
    if (conn->closed)
        return;
    if (conn->out.size > 0 && !conn->io->dead)
        flush(&conn->flush);
    post(conn->peer, CLOSED, "", 0);
    close_end(conn);
}

void network_hang_up(struct io *io, bool silently)
{
    list_each_safe(node, &io->conns) {
        struct io_conn *conn = container_of(node, struct io_conn, link);
        if (silently && !is_local(conn))
            close_end(conn);
        else
            io_disconnect(conn);
    }
}

static void deliver(struct io_conn *conn)
{
    struct packet *packet = container_of(list_pop(&conn->inbox), struct packet, link);
    if (packet->kind == DATA) {
        conn->handler->received(conn->context, packet->bytes, packet->size);
    } else if (packet->kind == CLOSED) {
        close_end(conn);
        if (conn->handler)
            conn->handler->closed(conn->context,
                                  &(dlock_error){DLOCK_UNAVAILABLE, 0, "connection closed"});
    } else if (conn->handler) {
        conn->handler->opened(conn->context);
    } else {
        conn->io->accept(conn->io, conn);
    }
    free(packet);
}

static void on_arrival(struct timer *timer)
{
    struct io_conn *conn = container_of(timer, struct io_conn, arrival);
    struct io *io = conn->io;
    uint64_t blocked_until = later(later(io->paused_until, conn->stalled_until),
                                   machines[conn->far_machine].cut_until[io->machine]);
    if (blocked_until > true_now()) {
        run_after(timer, blocked_until - true_now() + latency(conn), on_arrival);
        return;
    }
    io_enter(io);
    while (first_packet(conn) && first_packet(conn)->at <= true_now())
        deliver(conn);
    if (first_packet(conn))
        timer_start(&run.agenda, timer, first_packet(conn)->at, on_arrival);
    io_leave(io);
}

/* A Unix socket has its bytes at once: their latency is only the time until the reader looks. */
void io_drain(struct io_conn *conn)
{
    while (first_packet(conn) && first_packet(conn)->kind != OPENED)
        deliver(conn);
}

static struct io_conn *new_end(struct io *io, unsigned far_machine)
{
    struct io_conn *conn = run_allocate(sizeof *conn);
    conn->io = io;
    conn->far_machine = far_machine;
    list_init(&conn->inbox);
    list_append(&io->conns, &conn->link);
    if (!is_local(conn))
        list_append(&remote_ends, &conn->remote_link);
    return conn;
}

/* A port is the number of a machine, and a Unix socket is that of the caller's own. */
struct io_conn *io_connect(struct io *io, const struct io_endpoint *endpoint,
                           const struct io_handler *handler, void *context)
{
    struct io_conn *conn = new_end(io, endpoint->port ? endpoint->port : io->machine);
    struct io *listener = machines[conn->far_machine].listener;
    conn->handler = handler;
    conn->context = context;
    if (listener) {
        conn->peer = new_end(listener, io->machine);
        conn->peer->peer = conn;
        post(conn->peer, OPENED, "", 0);
    }
    post(conn, listener ? OPENED : CLOSED, "", 0);
    return conn;
}

/* Names always resolve to the same machine. */
void io_recheck_address(struct io_conn *conn)
{
}

void network_accept(struct io_conn *conn, const struct io_handler *handler, void *context)
{
    conn->handler = handler;
    conn->context = context;
}

/* Faults */

struct io_conn *network_pick(void)
{
    struct io_conn *picked = NULL;
    uint64_t weights = 0;
    list_each(node, &remote_ends) {
        struct io_conn *conn = container_of(node, struct io_conn, remote_link);
        uint64_t weight = first_packet(conn) ? 10 : 1;
        weights += weight;
        if (below(weights) < weight)
            picked = conn;
    }
    return picked;
}

const char *network_describe(const struct io_conn *conn)
{
    static char text[64];
    snprintf(text, sizeof text, "%s to %s", conn->peer ? conn->peer->io->name : "nobody",
             conn->io->name);
    return text;
}

void network_stall(struct io_conn *conn, uint64_t until)
{
    conn->stalled_until = until;
}

static void deafen(struct io_conn *conn)
{
    conn->deaf = true;
    empty_inbox(conn);
}

void network_silence(struct io_conn *conn, bool both_ways)
{
    deafen(conn);
    if (both_ways && conn->peer)
        deafen(conn->peer);
}

static void reset_end(struct io_conn *conn)
{
    empty_inbox(conn);
    post(conn, CLOSED, "", 0);
    conn->deaf = true;
}

void network_reset(struct io_conn *conn, bool both_ways)
{
    reset_end(conn);
    if (both_ways && conn->peer)
        reset_end(conn->peer);
}
