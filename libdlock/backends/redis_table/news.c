/* Grants and revocations that others' calls publish to this lease. Messages are numbered, and each
 * renewal says how many there have been, so a lost one is noticed and made up for by asking. */
#include "backends/redis_table/table.h"

#include <stdio.h>

/* How long a message may lag behind a reply, and how often a table without a channel polls. */
#define MAIL_DELAY (50 * MILLISECOND)

static void read_line(struct table *table, struct span line)
{
    struct span kind = span_cut(&line, ' ');
    struct span id = span_cut(&line, ' ');
    struct map_node *node = map_find(&table->places, id.bytes, id.size);
    if (!node)
        return;
    struct place *place = container_of(node, struct place, node);
    if (span_is(kind, "g")) {
        place_grant(place, span_number(line));
    } else if (span_is(kind, "r") && (place->granted || place->entry->number)) {
        char reason[sizeof(dlock_error)];
        text_copy_valid(reason, sizeof reason, line);
        if (place->granted) /* A claim in flight hears of it at the next renewal. */
            entry_revoked(place->entry, reason);
    } else {
        place_ask_again(place);
    }
}

void news_read(struct table *table, struct span lines)
{
    while (lines.size)
        read_line(table, span_cut(&lines, '\n'));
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
    if (!table->channel.live && table->waiting > 0) {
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
    if (!table->channel.live && table->waiting > 0)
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
