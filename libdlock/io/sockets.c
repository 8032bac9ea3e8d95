/* A fork handler has no argument, so this is the library's one piece of global state. */
#include "io/sockets.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_once_t registered = PTHREAD_ONCE_INIT;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static struct list open_sockets = {&open_sockets, &open_sockets};
static unsigned fork_count;

static void lock(void)
{
    pthread_mutex_lock(&guard);
}

static void unlock(void)
{
    pthread_mutex_unlock(&guard);
}

static void close_all_in_child(void)
{
    for (struct list *node; (node = list_pop(&open_sockets));)
        close(container_of(node, struct socket, link)->fd);
    fork_count++;
    unlock();
}

static void register_handlers(void)
{
    pthread_atfork(lock, unlock, close_all_in_child);
}

unsigned sockets_fork_count(void)
{
    pthread_once(&registered, register_handlers);
    return fork_count;
}

bool socket_open(struct socket *opened, int family)
{
    lock();
    opened->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (opened->fd >= 0)
        list_append(&open_sockets, &opened->link);
    unlock();
    return opened->fd >= 0;
}

void socket_close(struct socket *socket)
{
    lock();
    list_remove(&socket->link);
    close(socket->fd);
    unlock();
}
