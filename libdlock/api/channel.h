/* A client's connection, and its calls in flight. The other end is an agent, or an engine in this
 * process that speaks the same protocol, so the client's state machine exists once.
 *
 * Everything here runs within a turn. */
#ifndef DLOCK_API_CHANNEL_H
#define DLOCK_API_CHANNEL_H

#include "api/service.h"

struct call;

/* Each of these may end its own call, and no other. */
struct call_ops {
    /* There is a connection that does not know the call. */
    void (*send)(struct call *call);
    void (*reply)(struct call *call, const Dlock__V1__Reply *reply);
    /* Its timer is due, and what had arrived has been read. */
    void (*overdue)(struct call *call);
    /* The connection that knew it has ended. May be NULL. */
    void (*disconnected)(struct call *call);
    /* The agent refuses us, makes no sense (DLOCK_LOST), or the client is closing (DLOCK_CLOSED).
     */
    void (*abort)(struct call *call, const dlock_error *cause);
};

struct call {
    struct map_node node;
    uint64_t id;
    struct channel *channel; /* NULL once it has ended. */
    const struct call_ops *ops;
    struct timer timer;
    bool sent, overdue;
    bool urgent; /* Sent before the others on a new connection. */
};

struct channel {
    struct io *io;
    const char *socket_path; /* NULL with an engine of our own. */
    dlock_service *service;
    dlock_session *session;
    struct io_conn *conn;
    bool open, reached, closed;

    struct wire_reader reader;
    struct buffer out;
    struct task flush;
    struct map calls;
    uint64_t last_id;
    struct map leases;

    struct timer retry;
    unsigned failures;
    dlock_error last_failure;
    /* The connection made no sense, and stays open only until its holders have had their margin. */
    bool retired;
    uint64_t margin;

    char command[CALLER_COMMAND_MAX + 1];
    void (*on_socket)(void *context, int fd);
    void *on_socket_context;
};

/* Give it a socket or a service; it borrows either. */
void channel_init(struct channel *channel, struct io *io, const char *socket_path,
                  dlock_service *service);

/* Aborts every call with DLOCK_CLOSED, and then closes the connection. */
void channel_close(struct channel *channel);

/* Unless it is connecting already. */
void channel_connect(struct channel *channel);

/* `body` is the message that `kind` names. */
void channel_send(struct channel *channel, uint64_t id, Dlock__V1__Request__BodyCase kind,
                  void *body);

/* Reads what has already arrived, which may end any call. */
void channel_drain(struct channel *channel);

/* Why a call got no answer. */
int channel_silence(const struct channel *channel, dlock_error *error);
int channel_closed_error(dlock_error *error);

static inline struct agenda *channel_agenda(const struct channel *channel)
{
    return &io_world(channel->io)->agenda;
}

/* Sends it now, or once there is a connection. */
int call_start(struct call *call, struct channel *channel, const struct call_ops *ops,
               dlock_error *error);
void call_end(struct call *call);
struct call *call_find(const struct channel *channel, uint64_t id);

/* Sends the request that makes the call known to this connection. */
void call_send(struct call *call, Dlock__V1__Request__BodyCase kind, void *body);

/* Sends Cancel, if this connection knows the call. */
void call_cancel(struct call *call);

/* NEVER stops it. */
void call_set_timer(struct call *call, uint64_t at);

/* Sets the timer for a wait that began at `since`, with time for the agent's own verdict to arrive.
 */
void call_limit_wait(struct call *call, uint64_t since, int64_t wait_ms);

/* The wait to ask of an agent now. */
int64_t call_wait_left(const struct call *call, uint64_t since, int64_t wait_ms);

int error_of_reply(dlock_error *error, const Dlock__V1__Failed *failed);

#endif
