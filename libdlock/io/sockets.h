/* Sockets that a forked child does not keep. An agent takes an open connection for a live client,
 * so a child's copy would prolong its parent's holds. */
#ifndef DLOCK_IO_SOCKETS_H
#define DLOCK_IO_SOCKETS_H

#include "core/list.h"

struct socket {
    struct list link;
    int fd;
};

/* A non-blocking, close-on-exec stream socket. False, with errno set, on failure. */
bool socket_open(struct socket *socket, int family);
void socket_close(struct socket *socket);

/* Differs in a child from its value in the parent. */
unsigned sockets_fork_count(void);

#endif
