/* Grants and revocations that others' calls publish to this lease. Messages are numbered, and each
 * renewal says how many there have been, so a lost one is noticed and made up for by asking. */
#include "backends/redis_table/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long a message may lag behind a reply, and how often a table without a channel polls. */
#define MAIL_DELAY (50 * MILLISECOND)

/* Compares the ids with which two lines begin. */
static int compare_ids(const void *a, const void *b)
{
    return memcmp(((const struct span *)a)->bytes, ((const struct span *)b)->bytes, ENTRY_ID_SIZE);
}

/* Holders are in no map, to save memory, so one pass serves all of a message's revocations. */
static void take_revocations(struct table *table, struct span *lines, size_t count)
{
    qsort(lines, count, sizeof *lines, compare_ids);
    list_each(node, &table->lease.entries) {
        struct entry *entry = container_of(node, struct entry, lease_link);
        struct place *place = entry->state;
        const struct span *line = bsearch(&(struct span){entry->id, ENTRY_ID_SIZE}, lines, count,
                                          sizeof *lines, compare_ids);
        if (line && place->granted) {
            char reason[sizeof(dlock_error)];
            struct span text = *line;
            span_cut(&text, ' ');
            text_copy_valid(reason, sizeof reason, text);
            entry_revoked(entry, reason);
        } else if (line) {
            place_ask_again(place); /* It has missed its grant. */
        }
    }
}

/* "g ID NUMBER" grants, "r ID REASON" revokes, and "k ID" bids a waiter look again. */
void news_read(struct table *table, struct span lines)
{
    struct buffer revocations = {0};
    while (lines.size) {
        struct span line = span_cut(&lines, '\n');
        struct span kind = span_cut(&line, ' ');
        if (span_is(kind, "r") && line.size > ENTRY_ID_SIZE) {
            buffer_append(&revocations, &line, sizeof line);
            continue;
        }
        struct place *place = vigil_find_waiter(table, span_cut(&line, ' '));
        if (place && span_is(kind, "g"))
            place_grant(place, span_number(line));
        else if (place)
            place_ask_again(place);
    }
    if (revocations.size)
        take_revocations(table, (struct span *)revocations.bytes,
                         revocations.size / sizeof(struct span));
    buffer_free(&revocations);
}

static void catch_up(struct table *table, uint64_t posted)
{
    table->tenure.heard = posted;
    vigils_refresh(table);
}

static void on_message(struct redis_channel *channel, struct span text)
{
    struct table *table = container_of(channel, struct table, channel);
    uint64_t number = span_number(span_cut(&text, '\n'));
    if (number == table->tenure.heard + 1 && table->tenure.opened)
        table->tenure.heard = number;
    else if (number > table->tenure.heard)
        catch_up(table, number);
    if (table->tenure.opened)
        news_read(table, text);
}

static void check_mail(struct timer *timer)
{
    struct table *table = container_of(timer, struct table, mail);
    if (table->tenure.posted > table->tenure.heard)
        catch_up(table, table->tenure.posted);
    if (!table->channel.live && map_count(&table->waiters) > 0) {
        table->wants_peek |= table->call_count < CALLS_MAX / 2;
        table_flush_soon(table);
        news_poll_if_deaf(table);
    }
}

static void check_mail_soon(struct table *table)
{
    if (!timer_running(&table->mail))
        timer_start(table_agenda(table), &table->mail, table_agenda(table)->now + MAIL_DELAY,
                    check_mail);
}

void news_poll_if_deaf(struct table *table)
{
    if (!table->channel.live && map_count(&table->waiters) > 0)
        check_mail_soon(table);
}

void news_expect(struct table *table, uint64_t posted)
{
    table->tenure.posted = posted;
    if (posted > table->tenure.heard && table->channel.live)
        check_mail_soon(table);
    else if (posted > table->tenure.heard)
        catch_up(table, posted);
}

static void on_channel_changed(struct redis_channel *channel)
{
    struct table *table = container_of(channel, struct table, channel);
    struct redis_table *owner = table->owner;
    if (channel->refused && table == owner->tables)
        backend_log(&owner->backend, DLOCK_LOG_WARNING,
                    "Redis denies this user dlock's channels, so waiters poll: give it the rights "
                    "&%s:* +publish +subscribe +unsubscribe",
                    owner->site.address->namespace);
    if (channel->live)
        vigils_refresh(table);
    news_poll_if_deaf(table);
}

void news_listen(struct table *table)
{
    (void)snprintf(table->channel_name, sizeof table->channel_name, "%s:%s", table->key,
                   table_lease_id(table));
    table->channel = (struct redis_channel){
        .name = span_of(table->channel_name), .heard = on_message, .changed = on_channel_changed};
    table->listening =
        redis_listen(redis_topology_subscriber(table->owner->topology), &table->channel);
}

void news_stop(struct table *table)
{
    if (table->listening)
        redis_unlisten(redis_topology_subscriber(table->owner->topology), &table->channel);
    table->listening = false;
}
