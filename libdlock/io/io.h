/* The loop, the clock and connections. The simulation links its own version of this interface.
 *
 * All work happens in turns, one at a time. The loop's thread takes a turn for each event, and any
 * other thread takes one between io_enter and io_leave, so that its work costs no hand-off.
 * Functions below that line are called only within a turn, and none calls back before it returns.
 */
#ifndef DLOCK_IO_IO_H
#define DLOCK_IO_IO_H

#include "core/world.h"

#include <pthread.h>

struct io;
struct io_conn;

/* Starts the loop's thread, with every signal blocked. */
int io_open(struct io **io, dlock_error *error);

/* Not within a turn. Every connection must have been closed. */
void io_close(struct io *io);

void io_enter(struct io *io);
void io_leave(struct io *io);

/* As io_enter, but it may overtake threads that wait for a turn, which saves switches of thread.
 * For the application's own calls, not for work that a peer or a server can flood. */
void io_barge(struct io *io);

/* Valid until io_close. */
struct world *io_world(struct io *io);

/* True in a child that was forked after io_open. There, the connections are closed and nothing else
 * of this interface may be called. */
bool io_inherited(const struct io *io);

/* Within a turn */

/* Ends the turn, sleeps until `sleepers` are woken or the time is `until`, and begins another. It
 * may return early. Only for a turn begun by io_enter or io_barge. */
void io_sleep(struct io *io, struct list *sleepers, uint64_t until);
void io_wake(struct io *io, struct list *sleepers);

/* Makes io_close wait, for a thread of another library's that may yet call io_enter. Unpin from any
 * thread, outside a turn. */
void io_pin(struct io *io);
void io_unpin(struct io *io);

/* Starts a thread with every signal blocked, since signals are the application's. */
int io_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, dlock_error *error);

/* The wall clock. Never use it for a deadline. */
uint64_t io_wall_us(struct io *io);

/* Reads a small file, such as a password, as a terminated string. */
int io_read_file(struct io *io, const char *path, char *text, size_t size, dlock_error *error);

/* The certificate and the host name are always verified. Each field may be NULL. */
struct io_tls {
    const char *ca_file; /* Instead of the system's authorities. */
    const char *cert_file, *key_file;
    const char *server_name; /* Instead of the endpoint's host. */
};

struct io_endpoint {
    const char *host; /* A name or an address; with port 0, the path of a Unix socket. */
    uint16_t port;
    const struct io_tls *tls; /* NULL for none. */
};

struct io_handler {
    void (*opened)(void *context);
    void (*received)(void *context, const char *bytes, size_t size);
    /* Connecting failed or the connection ended, and it has been freed. The code is DLOCK_DENIED
     * for a certificate or a permission, DLOCK_INVALID for a bad file, and otherwise
     * DLOCK_UNAVAILABLE. The message gives the cause but not the endpoint. */
    void (*closed)(void *context, const dlock_error *cause);
};

/* Resolves the name afresh and tries each of its addresses. It has no time limit: the caller sets
 * one. Copies `endpoint`, but borrows its `tls`, whose files it reads now. NULL if out of memory.
 */
struct io_conn *io_connect(struct io *io, const struct io_endpoint *endpoint,
                           const struct io_handler *handler, void *context);

/* After `opened`. Takes all the bytes, and sends those of one turn in one write at its end. */
void io_send(struct io_conn *conn, const void *bytes, size_t size);

/* Resolves the name again, and ends the connection if its address is no longer among the answers.
 */
void io_recheck_address(struct io_conn *conn);

/* Frees the connection, with no further callback. What the socket cannot take at once is dropped.
 */
void io_disconnect(struct io_conn *conn);

/* Delivers what has already arrived on a Unix socket. This one does call back, `closed` too. */
void io_drain(struct io_conn *conn);

/* After `opened`. */
int io_descriptor(const struct io_conn *conn);

#endif
