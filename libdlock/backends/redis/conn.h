/* One pipelined connection to one server. It logs in, gives up on a server that falls silent, and
 * connects again by itself, with back-off, until it is closed.
 *
 * Every command gets exactly one callback, in the order of sending: its reply, or NULL if the
 * connection ended first, in which case the command may have run or may still. No function here
 * calls back before it returns, and a callback may call any of them. */
#ifndef DLOCK_BACKENDS_REDIS_CONN_H
#define DLOCK_BACKENDS_REDIS_CONN_H

#include "backends/address.h"
#include "backends/redis/command.h"
#include "backends/redis/reply.h"
#include "core/backend.h"

enum { REDIS_HOST_SIZE = 256 };

/* What all the connections of a back end share. It outlives them. */
struct redis_site {
    struct backend *backend; /* For its world, lease and log. */
    struct io *io;
    const struct address *address;
};

enum redis_purpose {
    REDIS_FOR_DATA,    /* The server's credentials and database. */
    REDIS_FOR_VOTES,   /* The sentinels' credentials. */
    REDIS_FOR_MESSAGES /* For subscriber.h. */
};

/* What the server said of itself when the connection was made. */
struct redis_hello {
    char product[16], version[16]; /* Empty if it would not say. */
    bool cluster, sentinel, replica;
};

struct redis_conn;

/* The reply is freed when it returns. */
typedef void redis_reply_fn(void *context, const redisReply *reply);

struct redis_conn_handler {
    void (*ready)(void *context);
    /* After each failure, and after the NULL replies. The message names the server. */
    void (*down)(void *context, const dlock_error *cause);
    /* A published message. Only for REDIS_FOR_MESSAGES. */
    void (*message)(void *context, struct span channel, struct span text);
};

/* Copies `endpoint`, and connects from a deferred task. NULL if out of memory. */
struct redis_conn *redis_conn_open(const struct redis_site *site,
                                   const struct io_endpoint *endpoint, enum redis_purpose purpose,
                                   const struct redis_conn_handler *handler, void *context);

/* Frees it, with no further callback, not even for commands in flight. Takes NULL. */
void redis_conn_close(struct redis_conn *conn);

/* Ends the connection as a failure would, to start afresh. It stops being ready at once, delivers
 * no further reply, and calls back at the end of the turn. */
void redis_conn_fail(struct redis_conn *conn, const dlock_error *cause);

/* Resolves the name again, and reconnects if it has moved. */
void redis_conn_recheck(struct redis_conn *conn);

bool redis_conn_ready(const struct redis_conn *conn);

/* Why it is not ready. */
const dlock_error *redis_conn_trouble(const struct redis_conn *conn);

/* "host:port", for messages. */
const char *redis_conn_name(const struct redis_conn *conn);
const struct io_endpoint *redis_conn_endpoint(const struct redis_conn *conn);
const struct redis_hello *redis_conn_hello(const struct redis_conn *conn);

/* These need a connection that is ready. `done` may be NULL. They empty `command`. */
void redis_send(struct redis_conn *conn, struct redis_command *command, redis_reply_fn *done,
                void *context);

/* `words` ends with NULL. */
void redis_send_words(struct redis_conn *conn, const char *const *words, redis_reply_fn *done,
                      void *context);

/* Runs a script; `command` holds the number of keys, the keys and the arguments. A connection's
 * first call of a script sends its source. NOSCRIPT is never delivered, and nothing is sent again
 * behind the caller's back: the connection fails, so that this and all later calls end with NULL,
 * and the caller repeats them in order as after any other loss. Of such calls, a later one may have
 * run although an earlier one did not. */
void redis_eval(struct redis_conn *conn, const struct redis_script *script,
                struct redis_command *command, redis_reply_fn *done, void *context);

/* Drops the callbacks of the commands in flight that have this context. */
void redis_forget(struct redis_conn *conn, const void *context);

#endif
