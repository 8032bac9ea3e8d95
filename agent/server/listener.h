/* The agent's socket, which turns each client into a connection. */
#ifndef DLOCK_SERVER_LISTENER_H
#define DLOCK_SERVER_LISTENER_H

#include "server/server.h"

#include <nng/nng.h>
#include <stdatomic.h>

struct listener {
    dlock_service *service;
    const char *path;
    ino_t inode; /* 0 until the socket is in place. */
    nng_stream_listener *streams;
    nng_aio *accept;
    bool pausing, failing;
    atomic_bool closing;
};

/* Call with the lock file taken. Returns a dlock_code, having logged any failure. Close the
 * listener either way. */
int listener_open(struct listener *listener, const struct socket_settings *settings,
                  dlock_service *service);

/* No connection is opened after it returns. */
void listener_close(struct listener *listener);

#endif
