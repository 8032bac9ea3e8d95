/* The agent: libdlock's service behind a Unix socket. A process runs one. */
#ifndef DLOCK_SERVER_SERVER_H
#define DLOCK_SERVER_SERVER_H

#include "dlock_private.h"

/* What sockaddr_un takes, less the suffix of the name that the socket is made under. */
enum { SOCKET_PATH_MAX = 106 };

#define SOCKET_OWN_GROUP ((gid_t) - 1)

struct socket_settings {
    const char *path;
    mode_t mode;
    gid_t group;
};

struct server_settings {
    const dlock_service_backend *backends;
    size_t backend_count;
    struct socket_settings socket;
    const char *metrics; /* HOST:PORT, or NULL. */
    dlock_limits limits;
    uint64_t start_wait_ms;
    uint64_t stop_wait_ms;
};

/* Serves until a signal stops it. Returns a dlock_code, having logged any failure. */
int server_run(const struct server_settings *settings);

#endif
