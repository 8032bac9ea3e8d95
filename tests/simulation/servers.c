#include "servers.h"

#include "backends/redis/reply.h"
#include "resp.h"
#include "script.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIX_TIME (UINT64_C(1800000000) * SECOND)
enum { CHANNELS_MAX = 8, CHANNEL_SIZE = 64 };

struct server {
    struct io io;
    struct script_host host;
    struct list guests;
    uint64_t run_id, started_at;
    char replication[128];
    struct timer restart, demotion;
    unsigned named;        /* A sentinel's view: the primary's machine, */
    uint64_t config_epoch; /* and the failover that made it so. */
};

struct guest {
    struct list link;
    struct server *server;
    struct io_conn *conn;
    struct buffer in;
    char channels[CHANNELS_MAX][CHANNEL_SIZE];
    uint64_t second, commands; /* Its commands in that second of true time. */
};

struct announcement {
    struct timer timer;
    struct server *sentinel;
    unsigned named;
    uint64_t config_epoch;
};

static struct server *servers, *primary;
static struct hash snapshot;
static uint64_t config_epoch;
static struct buffer reply;

static bool is_sentinel(const struct server *server)
{
    return server->io.machine >= FIRST_SENTINEL;
}

/* Commands */

static const char *info(struct script_host *host, const char *section)
{
    static char text[160];
    struct server *server = container_of(host, struct server, host);
    if (strcmp(section, "replication") == 0)
        return server->replication;
    if (strcmp(section, "server") != 0)
        return "# Stats\r\nevicted_keys:0\r\n";
    snprintf(text, sizeof text,
             "redis_mode:standalone\r\nrun_id:%040" PRIx64 "\r\nuptime_in_seconds:%" PRIu64 "\r\n",
             server->run_id, host->now / SECOND - server->started_at / SECOND);
    return text;
}

static char *find_channel(struct guest *guest, struct span name)
{
    for (size_t i = 0; i < CHANNELS_MAX; i++)
        if (span_is(name, guest->channels[i]))
            return guest->channels[i];
    return NULL;
}

static int publish(struct script_host *host, struct span channel, struct span text)
{
    struct buffer message = {0};
    int listeners = 0;
    resp_head(&message, '*', 3);
    resp_text(&message, span_of("message"));
    resp_text(&message, channel);
    resp_text(&message, text);
    list_each(node, &container_of(host, struct server, host)->guests) {
        struct guest *guest = container_of(node, struct guest, link);
        if (find_channel(guest, channel)) {
            io_send(guest->conn, message.bytes, message.size);
            listeners++;
        }
    }
    buffer_free(&message);
    return listeners;
}

static void subscribe(struct guest *guest, struct span name, bool on)
{
    char *channel = find_channel(guest, name);
    if (!channel)
        channel = find_channel(guest, span_of(""));
    text_copy_valid(channel, CHANNEL_SIZE, on ? name : span_of(""));
    resp_head(&reply, '*', 3);
    resp_text(&reply, span_of(on ? "subscribe" : "unsubscribe"));
    resp_text(&reply, name);
    resp_head(&reply, ':', 1);
}

/* With the line ends of RESP as spaces. */
static const char *readable(char *out, size_t size, struct span text)
{
    size_t used = 0;
    for (size_t i = 0; i < text.size && used + 1 < size; i++)
        if (text.bytes[i] != '\r')
            out[used++] = text.bytes[i] > ' ' ? text.bytes[i] : ' ';
    out[used] = '\0';
    return out;
}

static void trace_script(const struct guest *guest, const struct span *words, size_t count)
{
    char line[2048] = "", word[600];
    for (size_t i = 5, used = 0; i < count && used < sizeof line; i++)
        used +=
            (size_t)snprintf(line + used, sizeof line - used, "|%s", readable(word, 72, words[i]));
    trace(guest->server->io.name, "  %s: %s", network_describe(guest->conn), line);
    trace(guest->server->io.name, "    %s",
          readable(word, sizeof word, (struct span){reply.bytes, reply.size}));
}

/* The few callers of a run need far fewer, so more is a loop that only the network slows. */
enum { COMMANDS_A_SECOND_MAX = 200 };

static void check_pace(struct guest *guest)
{
    uint64_t second = true_now() / SECOND;
    guest->commands = guest->second == second ? guest->commands + 1 : 1;
    guest->second = second;
    if (guest->commands > COMMANDS_A_SECOND_MAX)
        violation("P4: busy polling, from %s", network_describe(guest->conn));
}

static void execute(struct guest *guest, const struct span *words, size_t count)
{
    struct server *server = guest->server;
    char text[160];
    check_pace(guest);
    reply.size = 0;
    if (span_is(words[0], "EVALSHA") || span_is(words[0], "EVAL")) {
        server->host.now = process_clock(&server->io);
        script_run(&server->host, words, count, &reply);
        if (run.tracing)
            trace_script(guest, words, count);
    } else if (span_is(words[0], "SENTINEL") && span_is(words[1], "MASTER")) {
        snprintf(text, sizeof text,
                 "ip redis port %u config-epoch %" PRIu64 " num-other-sentinels %d quorum %d",
                 server->named, server->config_epoch, SENTINELS - 1, SENTINELS / 2 + 1);
        resp_words(&reply, text);
    } else if (span_is(words[0], "SENTINEL") && span_is(words[1], "MYID")) {
        resp_text(&reply, span_of(server->io.name));
    } else if (span_is(words[0], "PING")) {
        resp_text(&reply, span_of("PONG"));
    } else if (span_is(words[0], "HELLO")) {
        snprintf(text, sizeof text, "server redis version 7.0.0 mode %s role %s",
                 is_sentinel(server) ? "sentinel" : "standalone",
                 server->host.replica ? "replica" : "master");
        resp_words(&reply, text);
    } else if (span_is(words[0], "SUBSCRIBE") || span_is(words[0], "UNSUBSCRIBE")) {
        subscribe(guest, words[1], words[0].bytes[0] == 'S');
    } else {
        violation("the command %.*s is not simulated", (int)words[0].size, words[0].bytes);
    }
    io_send(guest->conn, reply.bytes, reply.size);
}

/* Connections */

static void on_received(void *context, const char *bytes, size_t size)
{
    static struct span words[RESP_WORDS_MAX];
    struct guest *guest = context;
    buffer_append(&guest->in, bytes, size);
    struct span rest = {guest->in.bytes, guest->in.size};
    size_t count, done = 0;
    while (resp_read_command(&rest, words, &count)) {
        execute(guest, words, count);
        done = guest->in.size - rest.size;
    }
    buffer_consume(&guest->in, done);
}

static void on_closed(void *context, const dlock_error *cause)
{
    struct guest *guest = context;
    list_remove(&guest->link);
    buffer_free(&guest->in);
}

static void on_accept(struct io *io, struct io_conn *conn)
{
    static const struct io_handler handler = {NULL, on_received, on_closed};
    struct guest *guest = run_allocate(sizeof *guest);
    guest->server = container_of(io, struct server, io);
    guest->conn = conn;
    list_append(&guest->server->guests, &guest->link);
    network_accept(conn, &handler, guest);
}

static void forget_guests(struct server *server)
{
    list_each_safe(node, &server->guests)
        on_closed(container_of(node, struct guest, link), NULL);
}

/* Lives */

static void set_role(struct server *server, bool replica, bool was_replica)
{
    server->host.replica = replica;
    snprintf(server->replication, sizeof server->replication,
             "role:%s\r\nmaster_replid:%040" PRIx64 "\r\nsecond_repl_offset:%s\r\n",
             replica ? "slave" : "master", below(UINT64_MAX), was_replica ? "1" : "-1");
}

/* Any two servers' clocks agree within a lease. */
static void set_clock(struct server *server)
{
    server->io.clock_origin = UNIX_TIME + below(3) * run.lease * 49 / 100;
}

static void start(struct timer *timer)
{
    struct server *server = container_of(timer, struct server, restart);
    server->io.dead = false;
    server->run_id = below(UINT64_MAX);
    server->started_at = process_clock(&server->io);
    machines[server->io.machine].listener = &server->io;
    trace(server->io.name, "starts");
}

static void inherit(struct server *heir, enum inheritance inheritance)
{
    if (inheritance == INHERIT_NOTHING)
        heir->host.table.count = 0;
    else
        heir->host.table = inheritance == INHERIT_SNAPSHOT ? snapshot : primary->host.table;
}

void servers_begin(void)
{
    servers = primary = run_allocate((SERVERS + SENTINELS) * sizeof *servers);
    config_epoch = 0;
    for (unsigned i = 0; i < (run.sentinel ? SERVERS + SENTINELS : 1); i++) {
        struct server *server = &servers[i];
        process_init(&server->io, FIRST_SERVER + i, i < SERVERS ? "redis" : "sentinel",
                     i % SERVERS);
        server->io.accept = on_accept;
        server->host.info = info;
        server->host.publish = publish;
        server->named = FIRST_SERVER;
        list_init(&server->guests);
        set_clock(server);
        set_role(server, i > 0, false);
        start(&server->restart);
        server->started_at -= 3600 * SECOND;
    }
    servers_take_snapshot();
}

void servers_end(void)
{
    for (unsigned i = 0; i < (run.sentinel ? SERVERS + SENTINELS : 1); i++) {
        process_kill(&servers[i].io, true);
        forget_guests(&servers[i]);
    }
}

unsigned servers_primary_machine(void)
{
    return primary->io.machine;
}

void servers_take_snapshot(void)
{
    trace(primary->io.name, "its table is copied");
    snapshot = primary->host.table;
}

bool servers_restart(enum inheritance inheritance, uint64_t downtime)
{
    if (primary->io.dead)
        return false;
    process_kill(&primary->io, one_in(4));
    forget_guests(primary);
    inherit(primary, inheritance);
    set_role(primary, false, false);
    run_after(&primary->restart, downtime, start);
    return true;
}

static void take_over(struct timer *timer)
{
    start(timer);
    primary->started_at -= 3600 * SECOND;
}

bool servers_replace(enum inheritance inheritance, uint64_t downtime)
{
    if (!servers_restart(inheritance, downtime))
        return false;
    set_clock(primary);
    set_role(primary, false, true);
    run_after(&primary->restart, downtime, take_over);
    return true;
}

static void demote(struct timer *timer)
{
    struct server *server = container_of(timer, struct server, demotion);
    trace(server->io.name, "is demoted");
    set_role(server, true, true);
    inherit(server, INHERIT_EVERYTHING);
    if (one_in(2)) {
        network_hang_up(&server->io, false);
        forget_guests(server);
    }
}

static void announce(struct timer *timer)
{
    struct announcement *news = container_of(timer, struct announcement, timer);
    if (news->config_epoch < news->sentinel->config_epoch)
        return;
    news->sentinel->named = news->named;
    news->sentinel->config_epoch = news->config_epoch;
    trace(news->sentinel->io.name, "names redis%u", news->named - FIRST_SERVER);
}

static struct server *any_heir(void)
{
    return &servers[(primary->io.machine - FIRST_SERVER + 1 + below(SERVERS - 1)) % SERVERS];
}

static void promote(struct server *heir, enum inheritance inheritance, uint64_t demotion_in)
{
    trace(heir->io.name, "is promoted");
    timer_stop(&run.agenda, &heir->demotion);
    inherit(heir, inheritance);
    set_role(heir, false, true);
    run_after(&primary->demotion, demotion_in, demote);
    primary = heir;
    config_epoch++;
}

static void tell_sentinel(unsigned index, uint64_t delay)
{
    struct announcement *news = run_allocate(sizeof *news);
    *news = (struct announcement){.sentinel = &servers[SERVERS + index],
                                  .named = primary->io.machine,
                                  .config_epoch = config_epoch};
    run_after(&news->timer, delay, announce);
}

bool servers_fail_over(enum inheritance inheritance, unsigned stale, uint64_t duration)
{
    struct server *heir = any_heir();
    if (heir->io.dead)
        return false;
    promote(heir, inheritance, duration);
    for (unsigned i = 0; i < SENTINELS; i++)
        tell_sentinel(i, i == stale ? duration : any_scale(duration));
    return true;
}

bool servers_fail_over_and_back(enum inheritance inheritance, uint64_t duration)
{
    struct server *first = primary, *second = any_heir();
    if (first->io.dead || second->io.dead)
        return false;
    promote(second, inheritance, duration);
    for (unsigned i = 0; i < SENTINELS; i++)
        tell_sentinel(i, below(duration / 3 + 1));
    promote(first, INHERIT_EVERYTHING, duration);
    for (unsigned i = 0; i < SENTINELS; i++)
        tell_sentinel(i, duration - any_scale(duration / 3));
    return true;
}

const char *servers_litter(void)
{
    /* Fields are sorted, and their first letter is their kind: the header, the counter, the
     * classes, the vouched time and its reign, the sweep's cursor, a lease and its turn. */
    const struct hash *table = &primary->host.table;
    for (size_t i = 0; i < table->count; i++) {
        const char *field = table->rows[i].field.bytes;
        if (!strchr("hckvrslq", field[0]) ||
            (i > 0 && table->rows[i - 1].field.bytes[0] == field[0]))
            return field;
    }
    return NULL;
}
