#include "backends/zookeeper/keeper.h"

#include "core/buffer.h"

#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK_INTERVAL (400 * MILLISECOND)

enum { SERVER_SIZE = 128 }; /* "address:port" */

struct zk_keeper {
    const struct zk_keeper_hooks *hooks;
    void *context;
    int timeout_ms;
    struct {
        char name[256], port[8];
    } hosts[ADDRESS_HOSTS_MAX];
    size_t host_count;

    /* The keeper's thread alone uses these. */
    zhandle_t *handle;
    struct buffer servers; /* All that the names last gave. */
    char shunned[SERVER_SIZE];

    /* Taken before a turn and never within one. `io` is NULL once it has been unpinned. */
    pthread_mutex_t gate;
    struct io *io;

    /* Written within a turn, before `orders` is posted. */
    atomic_bool wants_move, ended;
    uint64_t delay_us;
    sem_t orders;
};

bool zk_keeper_enter(struct zk_keeper *keeper)
{
    pthread_mutex_lock(&keeper->gate);
    if (keeper->io) {
        io_enter(keeper->io);
        if (!keeper->ended)
            return true;
        io_leave(keeper->io);
    }
    pthread_mutex_unlock(&keeper->gate);
    return false;
}

void zk_keeper_leave(struct zk_keeper *keeper)
{
    io_leave(keeper->io);
    pthread_mutex_unlock(&keeper->gate);
}

static void report(struct zk_keeper *keeper, const dlock_error *cause)
{
    if (zk_keeper_enter(keeper)) {
        keeper->hooks->failed(keeper->context, cause);
        zk_keeper_leave(keeper);
    }
}

/* The library gives up on all the servers if one name does not resolve, as that of a pod that is
 * down does not. So it is given only addresses, in a terminated list. */
static int resolve(const struct zk_keeper *keeper, struct buffer *servers, dlock_error *error)
{
    for (size_t i = 0; i < keeper->host_count; i++) {
        const char *name = keeper->hosts[i].name;
        struct addrinfo *found = NULL;
        int code = getaddrinfo(name, keeper->hosts[i].port,
                               &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
        if (code) {
            error_set(error, DLOCK_UNAVAILABLE, "cannot resolve %s: %s", name, gai_strerror(code));
            continue;
        }
        for (const struct addrinfo *each = found; each; each = each->ai_next) {
            char host[NI_MAXHOST];
            char port[NI_MAXSERV];
            char server[sizeof host + sizeof port + 2];
            if (getnameinfo(each->ai_addr, each->ai_addrlen, host, sizeof host, port, sizeof port,
                            NI_NUMERICHOST | NI_NUMERICSERV) == 0)
                buffer_append(servers, server,
                              snprintf(server, sizeof server, "%s:%s,", host, port));
        }
        freeaddrinfo(found);
    }
    if (servers->failed)
        return error_no_memory(error);
    if (servers->size == 0)
        return DLOCK_UNAVAILABLE;
    servers->bytes[servers->size - 1] = '\0';
    return DLOCK_OK;
}

/* Merely formatting its log reads the server list with no lock, while that may be replaced. */
static void turn_log_off(void)
{
    zoo_set_debug_level((ZooLogLevel)0);
}

/* For a program that turns the library's log on again, for its own handles. */
static void discard_log(const char *message)
{
}

static void discard_stat(int code, const struct Stat *stat, const void *data)
{
}

/* Gives the library every server but the shunned one, unless that leaves none. */
static void offer_servers(struct zk_keeper *keeper)
{
    struct buffer offer = {0};
    size_t shunned_size = strlen(keeper->shunned);
    for (const char *at = keeper->servers.bytes; *at;) {
        size_t size = strcspn(at, ",");
        if (size != shunned_size || memcmp(at, keeper->shunned, size) != 0) {
            buffer_append(&offer, at, size);
            buffer_append(&offer, ",", 1);
        }
        at += size + (at[size] == ',');
    }
    bool narrowed = offer.size > 0 && !offer.failed;
    if (narrowed)
        offer.bytes[offer.size - 1] = '\0';
    zoo_set_servers(keeper->handle, narrowed ? offer.bytes : keeper->servers.bytes);
    buffer_free(&offer);
    /* Only a call wakes the library from waiting on an address that is gone. */
    zoo_aexists(keeper->handle, "/", 0, discard_stat, NULL);
}

/* The library hangs up only if no new server has the present one's IP address, so it is first given
 * none. It closes the socket on this thread: the turn keeps calls away, and so its own asleep. On
 * the next connection it finds the answers out of step, and interrupts every call. */
static void move(struct zk_keeper *keeper)
{
    if (!zk_keeper_enter(keeper))
        return;
    char *end = keeper->shunned;
    const char *at = zoo_get_current_server(keeper->handle);
    for (; *at && end < keeper->shunned + SERVER_SIZE - 1; at++)
        if (*at != '[' && *at != ']') /* It puts these round an IPv6 address, but takes none. */
            *end++ = *at;
    *end = '\0';
    zoo_set_servers(keeper->handle, "");
    offer_servers(keeper);
    zk_keeper_leave(keeper);
}

static void find_servers(struct zk_keeper *keeper)
{
    struct buffer servers = {0};
    dlock_error error = {.code = DLOCK_UNAVAILABLE, .message = "the hosts have no address"};
    if (resolve(keeper, &servers, &error)) {
        report(keeper, &error);
        buffer_free(&servers);
        return;
    }
    bool changed = keeper->handle && strcmp(servers.bytes, keeper->servers.bytes) != 0;
    buffer_free(&keeper->servers);
    keeper->servers = servers;
    if (!keeper->handle) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, turn_log_off);
        keeper->handle = zookeeper_init2(servers.bytes, keeper->hooks->watcher, keeper->timeout_ms,
                                         NULL, keeper->context, 0, discard_log);
        if (keeper->handle) {
            zoo_set_servers_resolution_delay(keeper->handle, -1);
        } else {
            error_set(&error, DLOCK_UNAVAILABLE, "cannot start its client: %m");
            report(keeper, &error);
        }
    } else if (changed) {
        offer_servers(keeper);
    }
}

static struct timespec after(uint64_t delay_us)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t at = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000 + 1 + delay_us;
    return (struct timespec){.tv_sec = at / SECOND, .tv_nsec = at % SECOND * 1000};
}

static void wait_out_turn(struct io *io)
{
    io_enter(io);
    io_leave(io);
}

static bool told_to_end(struct zk_keeper *keeper)
{
    struct timespec limit = after(CHECK_INTERVAL);
    if (sem_clockwait(&keeper->orders, CLOCK_MONOTONIC, &limit) != 0 || !keeper->ended)
        return false;
    pthread_mutex_lock(&keeper->gate);
    struct io *io = keeper->io;
    keeper->io = NULL;
    pthread_mutex_unlock(&keeper->gate);
    wait_out_turn(io);
    return true;
}

static void destroy(struct zk_keeper *keeper)
{
    sem_destroy(&keeper->orders);
    pthread_mutex_destroy(&keeper->gate);
    buffer_free(&keeper->servers);
    free(keeper);
}

static void *keep(void *argument)
{
    struct zk_keeper *keeper = argument;
    struct io *io = keeper->io;
    wait_out_turn(io); /* In which its owner is still being set up. */
    do {
        if (atomic_exchange(&keeper->wants_move, false) && keeper->handle)
            move(keeper);
        if (!keeper->handle || zoo_state(keeper->handle) != ZOO_CONNECTED_STATE)
            find_servers(keeper);
    } while (!told_to_end(keeper));

    /* A program that is ending waits for a close that is due now, but not for a later one. */
    bool lingers = keeper->delay_us > 0;
    if (lingers) {
        io_unpin(io);
        struct timespec at = after(keeper->delay_us);
        while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &at, NULL) != 0)
            ;
    }
    if (keeper->handle)
        zookeeper_close(keeper->handle);
    keeper->hooks->gone(keeper->context);
    destroy(keeper);
    if (!lingers)
        io_unpin(io);
    return NULL;
}

struct zk_keeper *zk_keeper_start(struct io *io, const struct address *address, int timeout_ms,
                                  const struct zk_keeper_hooks *hooks, void *context)
{
    struct zk_keeper *keeper = malloc(sizeof *keeper);
    if (!keeper)
        return NULL;
    *keeper = (struct zk_keeper){.hooks = hooks,
                                 .context = context,
                                 .timeout_ms = timeout_ms,
                                 .host_count = address->host_count,
                                 .io = io};
    for (size_t i = 0; i < address->host_count; i++) {
        snprintf(keeper->hosts[i].name, sizeof keeper->hosts[i].name, "%s", address->hosts[i].host);
        snprintf(keeper->hosts[i].port, sizeof keeper->hosts[i].port, "%u", address->hosts[i].port);
    }
    pthread_mutex_init(&keeper->gate, NULL);
    sem_init(&keeper->orders, 0, 0);

    /* The library's threads inherit its blocked signals. */
    pthread_t thread;
    if (io_start_thread(&thread, keep, keeper, NULL)) {
        destroy(keeper);
        return NULL;
    }
    pthread_detach(thread);
    io_pin(io);
    return keeper;
}

void zk_keeper_move(struct zk_keeper *keeper)
{
    keeper->wants_move = true;
    sem_post(&keeper->orders);
}

void zk_keeper_end(struct zk_keeper *keeper, uint64_t delay_us)
{
    keeper->ended = true;
    keeper->delay_us = delay_us;
    sem_post(&keeper->orders);
}
