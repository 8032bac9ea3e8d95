/* The server keeps no queue for a key. A host's one waiter listens for releases, and also polls,
 * since messages can be lost and other clients may send none. */
#include "backends/redis_keys/keys.h"

#include <stdlib.h>

#define POLL_LONGEST (100 * MILLISECOND)
#define POLL_SPACING UINT64_C(100) /* However many names wait, about 10,000 polls a second. */
#define REST_LONGEST (100 * MILLISECOND)

struct ear {
    struct redis_channel channel;
    struct key_place *place;
};

struct key_vigil {
    char name[CHANNEL_PREFIX_SIZE + NAME_SIZE_MAX];
    size_t count;
    struct ear ears[];
};

static void on_due(struct timer *timer)
{
    key_place_take(container_of(timer, struct key_place, timer));
}

static void wake(struct redis_channel *channel)
{
    struct key_place *place = container_of(channel, struct ear, channel)->place;
    if (place->phase == PHASE_WAITING)
        key_place_take(place);
    else
        place->woken = true;
}

static void on_heard(struct redis_channel *channel, struct span message)
{
    wake(channel);
}

/* A release may have been missed before the channel was live. */
static void on_changed(struct redis_channel *channel)
{
    if (channel->live)
        wake(channel);
}

static struct redis_subscriber *subscriber_of(struct keys *keys, size_t index)
{
    return redis_topology_subscriber(keys->voters[index].topology);
}

/* Short of memory, it only polls. */
static void listen_for_release(struct key_place *place)
{
    struct keys *keys = place->keys;
    struct key_vigil *vigil = calloc(1, sizeof *vigil + keys->voter_count * sizeof(struct ear));
    if (!vigil)
        return;
    place->vigil = vigil;
    keys->vigil_count++;
    struct span name = keys_channel(keys, place->name, vigil->name);
    for (; vigil->count < keys->voter_count; vigil->count++) {
        struct ear *ear = &vigil->ears[vigil->count];
        *ear = (struct ear){{.name = name, .heard = on_heard, .changed = on_changed}, place};
        if (!redis_listen(subscriber_of(keys, vigil->count), &ear->channel))
            break;
    }
}

static bool listening(const struct key_vigil *vigil)
{
    for (size_t i = 0; vigil && i < vigil->count; i++)
        if (vigil->ears[i].channel.live)
            return true;
    return false;
}

void key_vigil_wait(struct key_place *place, enum key_verdict blocker, uint64_t left)
{
    struct keys *keys = place->keys;
    if (!place->vigil && blocker && !place->entry->terms.try_only)
        listen_for_release(place);

    /* A dlock holder will publish its release; on Redlock it may be a minority's leftover. */
    bool will_hear = blocker == KEY_HELD && listening(place->vigil) && !keys_by_majority(keys);
    uint64_t longest = later(will_hear ? backend_margin(&keys->backend) : POLL_LONGEST,
                             keys->vigil_count * POLL_SPACING);
    uint64_t first = will_hear ? longest : (blocker ? 10 : 2) * MILLISECOND + 2 * keys->round_trip;
    uint64_t pause = world_backoff(keys->backend.world, place->failures, first, longest);
    if (left)
        pause = earlier(pause, left + MILLISECOND);
    place->failures += place->failures < UINT8_MAX;
    if (place->woken && blocker)
        key_place_take(place);
    else
        timer_start(keys_agenda(keys), &place->timer, keys_now(keys) + pause, on_due);
}

/* Were the key taken back at once, a busy host would keep it for ever. A round trip lets a woken
 * host in, and a tenth of the time held gives each poll of another client a fair chance. */
void key_vigil_rest(struct key_place *place, uint64_t held_for)
{
    struct keys *keys = place->keys;
    uint64_t rest = 2 * keys->round_trip + MILLISECOND + earlier(held_for / 10, REST_LONGEST);
    timer_start(keys_agenda(keys), &place->timer, keys_now(keys) + rest, on_due);
}

void key_vigil_end(struct key_place *place)
{
    struct key_vigil *vigil = place->vigil;
    if (!vigil)
        return;
    for (size_t i = 0; i < vigil->count; i++)
        redis_unlisten(subscriber_of(place->keys, i), &vigil->ears[i].channel);
    place->keys->vigil_count--;
    place->vigil = NULL;
    free(vigil);
}
