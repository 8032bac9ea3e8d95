/* dlock, and the lock that C programmers write by hand: SET NX PX on blocking hiredis. */
#include <dlock.h>
#include <err.h>
#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "worker.h"

static void *open_dlock(const char *url, int callers)
{
    dlock_client *client;
    dlock_error error;
    if (dlock_open(&client, url, NULL, &error) || dlock_wait_ready(client, NULL, 60000, &error))
        errx(1, "%s", error.message);
    return client;
}

static void acquire_dlock(struct turn *turn)
{
    const struct run *run = turn->run;
    dlock_options options = DLOCK_OPTIONS_INIT;
    options.flags = (turn->shared ? DLOCK_SHARED : 0) | (run->keep ? DLOCK_DETACHED : 0) |
                    (strcmp(run->kind, "fair") == 0 ? DLOCK_FAIR : 0);
    options.permits = strcmp(run->kind, "semaphore") == 0 ? run->permits : 0;
    dlock_hold *hold;
    dlock_error error;
    if (dlock_acquire_all(&hold, turn->client, turn->names, run->width, &options, &error))
        errx(1, "%s", error.message);
    turn->granted = hold;
}

static void release_dlock(struct turn *turn)
{
    dlock_error error;
    if ((turn->run->unconfirmed ? dlock_release_unconfirmed : dlock_release)(turn->granted, &error))
        errx(1, "%s", error.message);
    dlock_hold_free(turn->granted);
}

static void close_dlock(void *client)
{
    dlock_close(client);
}

enum { DEFAULT_RETRY_MS = 100 };

struct pool {
    char script[41];
    int size;
    redisContext *connections[];
};

static redisReply *checked(void *answer)
{
    redisReply *reply = answer;
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        errx(1, "Redis: %s", reply ? reply->str : "no reply");
    return reply;
}

static void *open_hiredis(const char *target, int callers)
{
    const char *colon = strchr(target, ':');
    char host[64];
    snprintf(host, sizeof host, "%.*s", (int)(colon - target), target);
    struct pool *pool = allocate(1, sizeof *pool + callers * sizeof(redisContext *));
    do {
        redisContext *connection = redisConnect(host, (int)strtol(colon + 1, NULL, 10));
        if (!connection || connection->err)
            errx(1, "cannot connect to %s", target);
        pool->connections[pool->size++] = connection;
    } while (pool->size < callers);
    redisReply *reply = checked(redisCommand(
        pool->connections[0], "SCRIPT LOAD %s",
        "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"));
    snprintf(pool->script, sizeof pool->script, "%s", reply->str);
    freeReplyObject(reply);
    return pool;
}

static void acquire_hiredis(struct turn *turn)
{
    struct pool *pool = turn->client;
    for (int i = 0; i < turn->run->width;) {
        redisReply *reply =
            checked(redisCommand(pool->connections[turn->seat], "SET %s %" PRId64 " NX PX 10000",
                                 turn->names[i], turn->id));
        if (reply->type == REDIS_REPLY_NIL)
            usleep(1000 * (turn->run->retry_ms ? turn->run->retry_ms : DEFAULT_RETRY_MS));
        else
            i++;
        freeReplyObject(reply);
    }
}

static void release_hiredis(struct turn *turn)
{
    struct pool *pool = turn->client;
    for (int i = turn->run->width; i--;)
        freeReplyObject(
            checked(redisCommand(pool->connections[turn->seat], "EVALSHA %s 1 %s %" PRId64,
                                 pool->script, turn->names[i], turn->id)));
}

static void close_hiredis(void *client)
{
    struct pool *pool = client;
    for (int i = 0; i < pool->size; i++)
        redisFree(pool->connections[i]);
    free(pool);
}

static void *open_nothing(const char *target, int callers)
{
    return NULL;
}

static void do_nothing(struct turn *turn)
{
}

const struct library *library_named(const char *name)
{
    static const struct library libraries[] = {
        {"dlock", open_dlock, acquire_dlock, release_dlock, close_dlock},
        {"dlock-direct", open_dlock, acquire_dlock, release_dlock, close_dlock},
        {"hiredis", open_hiredis, acquire_hiredis, release_hiredis, close_hiredis},
        {"nothing", open_nothing, do_nothing, do_nothing, free}, /* The control. */
    };
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        if (strcmp(libraries[i].name, name) == 0)
            return &libraries[i];
    errx(1, "no library %s", name);
}
