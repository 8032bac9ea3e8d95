/* What the dlock program needs beyond the public header. It is not installed and not stable: the
 * program and the library are always of the same build. */
#ifndef DLOCK_PRIVATE_H
#define DLOCK_PRIVATE_H

#include "dlock.h"

#include <sys/types.h>

/* A service is an engine with its back ends and its thread. It speaks the protocol, framing and
 * all, so its user only moves bytes. Every function is thread-safe. */
typedef struct dlock_service dlock_service;
typedef struct dlock_session dlock_session;

typedef struct dlock_service_backend {
    const char *name;
    const char *url;
} dlock_service_backend;

/* Requests count each name of each hold, waiter, watch and query. 0 takes the default. */
typedef struct dlock_limits {
    uint32_t clients;
    uint32_t requests;
    uint32_t client_requests;
} dlock_limits;

#define DLOCK_DEFAULT_MAX_CLIENTS 20000
#define DLOCK_DEFAULT_MAX_REQUESTS 1000000
#define DLOCK_DEFAULT_MAX_CLIENT_REQUESTS 250000

typedef struct dlock_service_options {
    const dlock_service_backend *backends; /* The first is the default. */
    size_t backend_count;
    dlock_limits limits;
    /* An earlier agent on this socket may have left holds, so local:// begins with a grace period.
     */
    bool has_predecessor;
    dlock_log_fn log; /* Called with the service locked. */
    void *log_context;
} dlock_service_options;

int dlock_service_open(dlock_service **service, const dlock_service_options *options,
                       dlock_error *error);

/* Call once every session is closed. Withdraws waiters and finishes releases, for up to 3 s, and
 * leaves holds on their servers to be claimed or to lapse. Returns whether it left any. */
bool dlock_service_close(dlock_service *service);

typedef struct dlock_peer {
    uid_t uid;
    pid_t pid;
    bool may_break;
} dlock_peer;

/* Takes all the bytes for the client, in order. It is called with the service locked, on any
 * thread, so it must not block or call dlock. It is never called after dlock_session_close returns.
 */
typedef void (*dlock_send_fn)(void *context, const void *bytes, size_t size);

/* Sends the greeting. On failure it also sends the refusal, and the caller closes the connection.
 */
int dlock_session_open(dlock_session **session, dlock_service *service, const dlock_peer *peer,
                       dlock_send_fn send, void *context, dlock_error *error);

/* Handles any number of the client's bytes on the calling thread. On failure, drop the client. */
int dlock_session_receive(dlock_session *session, const void *bytes, size_t size,
                          dlock_error *error);

enum dlock_session_end {
    DLOCK_CLIENT_CLOSED, /* The client's own end closed: its holds are released at once. */
    DLOCK_CLIENT_DROPPED /* It may be alive: its holds stay until their deadline and margin. */
};

void dlock_session_close(dlock_session *session, enum dlock_session_end end);

/* Metrics */

#define DLOCK_HISTOGRAM_BUCKETS 16

/* Bucket i counts the values above bound i - 1, up to bound i. The last bound is UINT64_MAX. */
typedef struct dlock_histogram {
    uint64_t buckets[DLOCK_HISTOGRAM_BUCKETS];
    uint64_t sum_us;
} dlock_histogram;

uint64_t dlock_histogram_bound_us(size_t bucket);

typedef struct dlock_stats {
    const char *backend; /* Lives as long as the service. */
    bool ready;
    uint64_t holds, waiters, releasing;
    uint64_t grants, handoffs, claims, losses, breaks, busy, unavailable, leases_lost;
    uint64_t oldest_hold_us;
    uint64_t lease_remaining_us; /* Of the lease with the least. */
    dlock_histogram wait, hold, round_trip;
} dlock_stats;

/* False once `index` is past the last back end. */
bool dlock_service_stats(dlock_service *service, size_t index, dlock_stats *stats);

/* For `dlock run` */

/* Has `connected` called with each new socket to the agent, before anything is sent on it, so that
 * a second process can keep it open. It runs with the client locked. Set it before the first call.
 */
void dlock_client_on_socket(dlock_client *client, void (*connected)(void *context, int fd),
                            void *context);

/* Replaces the command that `dlock status` shows. Set it before the first call. */
void dlock_client_set_command(dlock_client *client, const char *command);

/* Copies `text` with control, format and invalid characters as backslash escapes, and cuts it short
 * to fit. Six bytes for each of text's, and one more, are always enough. Returns `out`. */
char *dlock_text_printable(char *out, size_t size, const char *text);

#endif
