/* An engine with its back ends, behind the protocol. These are the calls of dlock_private.h for a
 * caller that is already within a turn: the client of a server URL, and the simulation. */
#ifndef DLOCK_API_SERVICE_H
#define DLOCK_API_SERVICE_H

#include "api/wire.h"
#include "backends/address.h"
#include "core/session.h"

struct dlock_service {
    struct engine engine;
    struct io *io;
    struct address *addresses[ENGINE_ROUTES_MAX];
    struct list stop_sleepers;
    bool stopped;
};

struct dlock_session {
    struct session core;
    dlock_service *service;
    struct wire_reader reader;
    struct buffer out;
    struct task flush;
    dlock_send_fn send;
    void *context;
};

int service_new(dlock_service **service, struct io *io, const dlock_service_options *options,
                dlock_error *error);

/* Sleeps until the back ends have stopped, or for 3 s. */
void service_stop(dlock_service *service);

/* Returns whether any hold was left on a server. */
bool service_free(dlock_service *service);

int served_open(dlock_session **session, dlock_service *service, const dlock_peer *peer,
                dlock_send_fn send, void *context, dlock_error *error);
int served_receive(dlock_session *session, const void *bytes, size_t size, dlock_error *error);
void served_close(dlock_session *session, enum dlock_session_end end);

/* For served.c, from requests.c: carries out any request but Hello. */
int request_dispatch(struct session *session, const Dlock__V1__Request *request,
                     dlock_error *error);

#endif
