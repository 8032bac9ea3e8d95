#include "server/listener.h"

#include "server/connection.h"
#include "server/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCHEME "ipc://"

enum { PAUSE_MS = 50 };

/* The client stays in the kernel's queue, so trying again at once would spin. */
static void pause_accepting(struct listener *listener, int result)
{
    if (!listener->failing)
        log_client_event("cannot accept clients: %s; holds are kept, and new clients wait%s",
                         nng_strerror(result),
                         result == NNG_ENOFILES ? "; raise the limit on open files (ulimit -n)"
                                                : "");
    listener->failing = listener->pausing = true;
    nng_sleep_aio(PAUSE_MS, listener->accept);
}

static void on_accepted(void *context)
{
    struct listener *listener = context;
    int result = nng_aio_result(listener->accept);
    if (listener->pausing) {
        listener->pausing = false;
    } else if (result == 0) {
        if (listener->failing)
            log_client_event("accepting clients again");
        listener->failing = false;
        connection_open(listener->service, nng_aio_get_output(listener->accept, 0));
    }
    if (listener->closing)
        return;
    if (result == 0)
        nng_stream_listener_accept(listener->streams, listener->accept);
    else
        pause_accepting(listener, result);
}

static int publish(struct listener *listener, const char *draft,
                   const struct socket_settings *settings)
{
    if (settings->group != SOCKET_OWN_GROUP && lchown(draft, (uid_t)-1, settings->group) != 0)
        return log_failure(DLOCK_DENIED,
                           "cannot give the socket to group %u: %s; --socket-group takes a group "
                           "that the agent's user belongs to",
                           settings->group, strerror(errno));
    struct stat status;
    if (chmod(draft, settings->mode) != 0 || lstat(draft, &status) != 0 ||
        rename(draft, settings->path) != 0)
        return log_failure(DLOCK_UNAVAILABLE, "cannot put the socket at %s: %s", settings->path,
                           strerror(errno));
    listener->inode = status.st_ino;
    return DLOCK_OK;
}

/* The socket is made private under another name, and renamed once its group and mode are right. So
 * no stranger slips in, and no rightful client that reconnects is denied. */
int listener_open(struct listener *listener, const struct socket_settings *settings,
                  dlock_service *service)
{
    *listener = (struct listener){.service = service, .path = settings->path};
    char url[sizeof SCHEME + SOCKET_PATH_MAX + 1];
    snprintf(url, sizeof url, SCHEME "%s~", settings->path);
    int result = nng_aio_alloc(&listener->accept, on_accepted, listener);
    if (result == 0)
        result = nng_stream_listener_alloc(&listener->streams, url);
    if (result == 0)
        result = nng_stream_listener_set_int(listener->streams, NNG_OPT_IPC_PERMISSIONS, 0600);
    if (result == 0)
        result = nng_stream_listener_listen(listener->streams);
    if (result != 0)
        return log_failure(DLOCK_UNAVAILABLE, "cannot listen on %s: %s", settings->path,
                           nng_strerror(result));
    int code = publish(listener, url + strlen(SCHEME), settings);
    if (code == DLOCK_OK)
        nng_stream_listener_accept(listener->streams, listener->accept);
    return code;
}

void listener_close(struct listener *listener)
{
    /* If the folder was wiped, the path may be another agent's by now. */
    struct stat status;
    if (lstat(listener->path, &status) == 0 && status.st_ino == listener->inode)
        unlink(listener->path);
    listener->closing = true;
    if (listener->accept) {
        nng_aio_stop(listener->accept);
        nng_aio_free(listener->accept);
    }
    if (listener->streams)
        nng_stream_listener_free(listener->streams);
}
