/* Moves bytes between clients' streams and their sessions. */
#ifndef DLOCK_SERVER_CONNECTION_H
#define DLOCK_SERVER_CONNECTION_H

#include "dlock_private.h"

#include <nng/nng.h>

/* Takes the stream over. The connection frees itself when it ends. */
void connection_open(dlock_service *service, nng_stream *stream);

/* Ends every connection without releasing its holds, and returns once their sessions are closed. */
void connections_drop_all(void);

struct connection_counts {
    uint64_t open, refused, dropped;
};

struct connection_counts connections_count(void);

#endif
