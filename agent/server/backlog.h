/* The bytes that a client has not yet made room for, in chunks that never move. Not thread-safe. */
#ifndef DLOCK_SERVER_BACKLOG_H
#define DLOCK_SERVER_BACKLOG_H

#include <nng/nng.h>

/* A zeroed backlog is empty. */
struct backlog {
    struct chunk *first, *last;
    size_t size;
};

/* False if that is more than this client, or all clients together, may leave unread. */
bool backlog_append(struct backlog *backlog, const char *bytes, size_t size);

/* The oldest bytes of a backlog that is not empty. They stay in place until they are consumed. */
nng_iov backlog_front(const struct backlog *backlog);

/* Takes at most the front's size. */
void backlog_consume(struct backlog *backlog, size_t size);

void backlog_clear(struct backlog *backlog);

#endif
