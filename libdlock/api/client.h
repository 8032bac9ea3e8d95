/* A dlock_client. It lives until its user, its handles, its threads and its calls have all let go.
 */
#ifndef DLOCK_API_CLIENT_H
#define DLOCK_API_CLIENT_H

#include "api/channel.h"
#include "api/lane.h"

struct dlock_client {
    struct io *io;
    struct address *address;
    struct channel channel;
    dlock_service *service; /* With a server's URL. */
    size_t references;
    struct map owned; /* See ownership.h. */
    /* Loss notices have threads of their own, so that no other callback can hold them up. */
    struct lane completions, losses;
    bool stopped;
    struct list stop_sleepers;
};

/* Begins a turn and takes a reference. Fails, with neither, for NULL or in a forked child. */
int client_enter(dlock_client *client, dlock_error *error);

/* Undoes client_enter, and frees the client if that was the last reference. */
void client_leave(dlock_client *client);

/* Copies a caller's option struct, which may be shorter or longer than ours, over our defaults. */
int options_copy(void *ours, size_t our_size, const void *theirs, dlock_error *error);

/* When a wait that starts now ends. Any negative wait has no end. */
uint64_t client_time_after(dlock_client *client, int64_t wait_ms);

int backend_name_check(const char *backend, dlock_error *error);

#endif
