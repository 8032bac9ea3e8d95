#include "backends/redis/subscriber.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct redis_subscriber {
    const struct redis_site *site;
    char host[REDIS_HOST_SIZE];
    struct io_endpoint server;
    struct redis_conn *conn;
    bool moved;
    struct map channels;
    struct list subscribing; /* In the order of their replies. */
    uint64_t asked, answered;
    struct redis_command command;
    struct task task;
    struct timer ping;
};

static struct agenda *agenda_of(const struct redis_subscriber *subscriber)
{
    return &subscriber->site->backend->world->agenda;
}

static bool connected(const struct redis_subscriber *subscriber)
{
    return subscriber->conn && redis_conn_ready(subscriber->conn);
}

static void on_subscribed(void *context, const redisReply *reply)
{
    struct redis_subscriber *subscriber = context;
    subscriber->answered++;
    if (!reply || list_empty(&subscriber->subscribing))
        return;
    struct redis_channel *channel =
        container_of(subscriber->subscribing.next, struct redis_channel, link);
    if (channel->turn != subscriber->answered)
        return; /* The reply is for a channel that has gone. */
    dlock_error cause;
    bool failed = redis_failed(reply);
    if (failed && !strstr(redis_text(reply), "unknown command") &&
        redis_explain(reply, redis_conn_name(subscriber->conn), &cause) != DLOCK_DENIED) {
        redis_conn_fail(subscriber->conn, &cause);
        return;
    }
    list_remove(&channel->link);
    channel->refused = failed;
    channel->live = !failed;
    channel->changed(channel);
}

static void send_about(struct redis_subscriber *subscriber, const char *verb,
                       const struct redis_channel *channel, redis_reply_fn *done)
{
    redis_add_text(&subscriber->command, verb);
    redis_add(&subscriber->command, channel->name.bytes, channel->name.size);
    redis_send(subscriber->conn, &subscriber->command, done, subscriber);
}

static void subscribe(struct redis_subscriber *subscriber, struct redis_channel *channel)
{
    channel->turn = ++subscriber->asked;
    list_append(&subscriber->subscribing, &channel->link);
    send_about(subscriber, "SUBSCRIBE", channel, on_subscribed);
}

/* Nothing else would show that a connection which only listens has gone silent. */
static void ping(struct timer *timer)
{
    struct redis_subscriber *subscriber = container_of(timer, struct redis_subscriber, ping);
    if (!connected(subscriber))
        return;
    redis_send_words(subscriber->conn, (const char *[]){"PING", NULL}, NULL, NULL);
    redis_conn_recheck(subscriber->conn);
    timer_start(agenda_of(subscriber), timer,
                agenda_of(subscriber)->now + backend_margin(subscriber->site->backend), ping);
}

static void on_ready(void *context)
{
    struct redis_subscriber *subscriber = context;
    subscriber->asked = subscriber->answered = 0;
    for (struct map_node *node = map_first(&subscriber->channels); node; node = map_next(node))
        subscribe(subscriber, container_of(node, struct redis_channel, node));
    timer_start(agenda_of(subscriber), &subscriber->ping,
                agenda_of(subscriber)->now + backend_margin(subscriber->site->backend), ping);
}

static void on_down(void *context, const dlock_error *cause)
{
    struct redis_subscriber *subscriber = context;
    struct list dead;
    list_init(&dead);
    for (struct map_node *node = map_first(&subscriber->channels); node; node = map_next(node)) {
        struct redis_channel *channel = container_of(node, struct redis_channel, node);
        list_remove(&channel->link);
        if (channel->live)
            list_append(&dead, &channel->link);
        channel->live = false;
    }
    for (struct list *node; (node = list_pop(&dead));) {
        struct redis_channel *channel = container_of(node, struct redis_channel, link);
        channel->changed(channel);
    }
}

static void on_message(void *context, struct span name, struct span text)
{
    struct redis_subscriber *subscriber = context;
    struct map_node *node = map_find(&subscriber->channels, name.bytes, name.size);
    if (node) {
        struct redis_channel *channel = container_of(node, struct redis_channel, node);
        channel->heard(channel, text);
    }
}

static void reconnect(struct task *task)
{
    static const struct redis_conn_handler handler = {on_ready, on_down, on_message};
    struct redis_subscriber *subscriber = container_of(task, struct redis_subscriber, task);
    if (subscriber->moved) {
        subscriber->moved = false;
        redis_conn_close(subscriber->conn);
        subscriber->conn = NULL;
        on_down(subscriber, NULL);
    }
    if (!subscriber->conn && subscriber->server.host && map_count(&subscriber->channels))
        subscriber->conn = redis_conn_open(subscriber->site, &subscriber->server,
                                           REDIS_FOR_MESSAGES, &handler, subscriber);
}

struct redis_subscriber *redis_subscriber_open(const struct redis_site *site)
{
    struct redis_subscriber *subscriber = calloc(1, sizeof *subscriber);
    if (subscriber) {
        subscriber->site = site;
        list_init(&subscriber->subscribing);
    }
    return subscriber;
}

void redis_subscriber_close(struct redis_subscriber *subscriber)
{
    if (!subscriber)
        return;
    redis_conn_close(subscriber->conn);
    subscriber->conn = NULL;
    for (struct map_node *node; (node = map_first(&subscriber->channels));)
        redis_unlisten(subscriber, container_of(node, struct redis_channel, node));
    task_cancel(&subscriber->task);
    timer_stop(agenda_of(subscriber), &subscriber->ping);
    redis_command_free(&subscriber->command);
    free(subscriber);
}

void redis_subscriber_aim(struct redis_subscriber *subscriber, const struct io_endpoint *server)
{
    if (subscriber->server.port == server->port && strcmp(subscriber->host, server->host) == 0)
        return;
    (void)snprintf(subscriber->host, sizeof subscriber->host, "%s", server->host);
    subscriber->server = (struct io_endpoint){subscriber->host, server->port, server->tls};
    subscriber->moved = true;
    task_defer(agenda_of(subscriber), &subscriber->task, reconnect);
}

bool redis_listen(struct redis_subscriber *subscriber, struct redis_channel *channel)
{
    if (!map_add(&subscriber->channels, &channel->node, channel->name.bytes, channel->name.size))
        return false;
    if (connected(subscriber))
        subscribe(subscriber, channel);
    else if (!subscriber->conn)
        task_defer(agenda_of(subscriber), &subscriber->task, reconnect);
    return true;
}

void redis_unlisten(struct redis_subscriber *subscriber, struct redis_channel *channel)
{
    map_remove(&subscriber->channels, &channel->node);
    list_remove(&channel->link);
    if (connected(subscriber) && !channel->refused)
        send_about(subscriber, "UNSUBSCRIBE", channel, NULL);
    channel->live = channel->refused = false;
}
