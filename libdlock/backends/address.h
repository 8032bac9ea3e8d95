/* A URL, taken apart and checked. Absent strings are NULL. */
#ifndef DLOCK_BACKENDS_ADDRESS_H
#define DLOCK_BACKENDS_ADDRESS_H

#include "io/io.h"

enum scheme { SCHEME_UNIX, SCHEME_LOCAL, SCHEME_REDIS, SCHEME_SENTINEL, SCHEME_REDLOCK, SCHEME_ZK };

enum layout {
    LAYOUT_OWN, /* The table on Redis, plain keys on Redlock, dlock's nodes on ZooKeeper. */
    LAYOUT_PLAIN,
    LAYOUT_REDISSON,
    LAYOUT_TABLE_PLAIN,
    LAYOUT_TABLE_REDISSON,
    LAYOUT_CURATOR,
    LAYOUT_KAZOO
};

enum { ADDRESS_HOSTS_MAX = 32, PASSWORD_SIZE_MAX = 4096 };

struct credentials {
    const char *user;
    const char *password;
    const char *password_file;
};

struct address {
    enum scheme scheme;
    const char *display;                         /* The URL without its secrets or options. */
    struct io_endpoint hosts[ADDRESS_HOSTS_MAX]; /* Distinct, with ports and `tls` filled in. */
    size_t host_count;
    /* The socket; Sentinel's name for the primary; ZooKeeper's root, with no last slash. */
    const char *path;
    unsigned database;
    struct credentials server, sentinel;
    struct io_tls tls;
    uint64_t lease_us, max_lease_us;
    const char *namespace; /* 1 to 64 letters, digits and "-_.:". */
    enum layout layout;
    bool unsafe_failover;
    bool has_predecessor; /* See dlock_service_options. */
};

/* Gives the password, from its file if it has one, without the spaces and line ends around it
 * there; empty if there is none. Call it at every connect. */
int credentials_password(const struct credentials *credentials, struct io *io,
                         char password[PASSWORD_SIZE_MAX], dlock_error *error);

#endif
