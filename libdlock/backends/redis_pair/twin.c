/* The key is taken first, then the table's entry; one order everywhere cannot deadlock.
 *
 * The token is the table's number, so it rises among hosts that use the table. For those that use
 * only the key: none is granted while we hold the key; a number below the keys' counter is given
 * back, and the table's counter raised; and the number goes into the keys' counter before the
 * grant. */
#include "backends/redis_keys/redis_keys.h"
#include "backends/redis_pair/pair.h"
#include "backends/redis_table/redis_table.h"

#include <stdlib.h>
#include <string.h>

enum stage {
    STAGE_KEY,
    STAGE_TABLE,
    STAGE_GIVING_BACK,
    STAGE_STAMPING,
    STAGE_CLAIMING,
    STAGE_HELD,
    STAGE_BROKEN, /* A half is lost. The other stays until the holder has had its notice. */
    STAGE_ENDING
};

struct half {
    struct entry entry;
    struct twin *twin;
    bool open, granted, releasing;
};

/* It outlives its entry until both halves have closed. */
struct twin {
    struct pair *pair;
    struct entry *entry;
    struct half halves[SIDES];
    enum stage stage;
    dlock_error *outcome; /* The first failure; NULL if there is none, or no memory for it. */
    bool failed;
    struct timer timer;
    struct list link;
    alignas(max_align_t) char storage[]; /* The halves' states, then the name. */
};

static struct twin *twin_of(const struct entry *entry)
{
    return *(struct twin **)entry->state;
}

static struct half *half_of(const struct entry *entry)
{
    return container_of(entry, struct half, entry);
}

static struct agenda *agenda_of(const struct twin *twin)
{
    return &twin->pair->backend.world->agenda;
}

static size_t state_size(const struct backend *side)
{
    return (side->ops->entry_size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
}

static struct twin *twin_new(struct pair *pair, struct entry *entry, enum stage stage)
{
    size_t states = state_size(pair->sides[SIDE_KEY]) + state_size(pair->sides[SIDE_TABLE]);
    size_t name_size = strlen(entry->name) + 1;
    struct twin *twin = calloc(1, sizeof *twin + states + name_size);
    *(struct twin **)entry->state = twin;
    if (!twin) {
        shortage_add_entry(&pair->shortage, entry);
        return NULL;
    }
    twin->pair = pair;
    twin->entry = entry;
    twin->stage = stage;
    const char *name = memcpy(twin->storage + states, entry->name, name_size);
    for (enum side side = SIDE_KEY; side < SIDES; side++) {
        struct half *half = &twin->halves[side];
        *half = (struct half){.entry = *entry, .twin = twin};
        half->entry.backend = pair->sides[side];
        half->entry.name = name;
        half->entry.state = twin->storage + (side ? state_size(pair->sides[SIDE_KEY]) : 0);
    }
    return twin;
}

static void twin_free(struct twin *twin)
{
    timer_stop(agenda_of(twin), &twin->timer);
    list_remove(&twin->link);
    free(twin->outcome);
    free(twin);
}

static void request_half(struct half *half)
{
    struct backend *side = half->entry.backend;
    memset(half->entry.state, 0, side->ops->entry_size);
    half->entry.lease = NULL;
    half->entry.number = 0;
    half->open = true;
    half->granted = half->releasing = false;
    side->ops->request(side, &half->entry);
}

static void release_half(struct half *half)
{
    if (!half->open || half->releasing)
        return;
    half->releasing = true;
    half->entry.backend->ops->release(half->entry.backend, &half->entry);
}

/* Ending */

static void note_failure(struct twin *twin, const dlock_error *failure)
{
    if (!failure || twin->failed)
        return;
    twin->failed = true;
    twin->outcome = malloc(sizeof *twin->outcome);
    if (twin->outcome)
        *twin->outcome = *failure;
}

static void close_if_done(struct timer *timer)
{
    struct twin *twin = container_of(timer, struct twin, timer);
    if (twin->halves[SIDE_KEY].open || twin->halves[SIDE_TABLE].open)
        return;
    struct entry *entry = twin->entry;
    dlock_error outcome;
    bool failed = twin->failed;
    if (twin->outcome)
        outcome = *twin->outcome;
    else if (failed)
        error_no_memory(&outcome);
    twin_free(twin);
    if (entry)
        entry_closed(entry, failed ? &outcome : NULL);
}

static void end(struct twin *twin)
{
    twin->stage = STAGE_ENDING;
    release_half(&twin->halves[SIDE_TABLE]);
    release_half(&twin->halves[SIDE_KEY]);
    if (!twin->halves[SIDE_KEY].open && !twin->halves[SIDE_TABLE].open)
        timer_start(agenda_of(twin), &twin->timer, agenda_of(twin)->now, close_if_done);
}

/* For a twin that no caller has been granted. */
static void fail(struct twin *twin, const dlock_error *failure)
{
    note_failure(twin, failure);
    end(twin);
}

static void on_orphan_due(struct timer *timer)
{
    end(container_of(timer, struct twin, timer));
}

/* The ops */

void twin_request(struct backend *backend, struct entry *entry)
{
    struct twin *twin = twin_new(pair_of(backend), entry, STAGE_KEY);
    if (twin)
        request_half(&twin->halves[SIDE_KEY]);
}

void twin_claim(struct backend *backend, struct entry *entry)
{
    struct twin *twin = twin_new(pair_of(backend), entry, STAGE_CLAIMING);
    for (enum side side = SIDE_KEY; twin && side < SIDES; side++) {
        struct half *half = &twin->halves[side];
        half->open = true;
        half->entry.backend->ops->claim(half->entry.backend, &half->entry);
    }
}

void twin_release(struct backend *backend, struct entry *entry)
{
    if (twin_of(entry))
        end(twin_of(entry));
}

void twin_describe(struct backend *backend, struct entry *entry)
{
    struct twin *twin = twin_of(entry);
    for (enum side side = SIDE_KEY; twin && side < SIDES; side++) {
        struct half *half = &twin->halves[side];
        if (half->open && !half->releasing)
            half->entry.backend->ops->describe(half->entry.backend, &half->entry);
    }
}

/* One side's lease may have survived, and would keep its half for ever. */
void twin_forget(struct backend *backend, struct entry *entry)
{
    struct twin *twin = twin_of(entry);
    if (!twin)
        return;
    twin->entry = NULL;
    list_append(&twin->pair->orphans, &twin->link);
    if (twin->stage == STAGE_ENDING)
        return;
    twin->stage = STAGE_BROKEN;
    timer_start(agenda_of(twin), &twin->timer, later(twin->pair->free_at, entry->keep_until),
                on_orphan_due);
}

void twins_discard(struct pair *pair)
{
    for (struct list *node; (node = list_pop(&pair->orphans));) {
        struct twin *twin = container_of(node, struct twin, link);
        for (enum side side = SIDE_KEY; side < SIDES; side++) {
            struct entry *half = &twin->halves[side].entry;
            if (twin->halves[side].open)
                half->backend->ops->forget(half->backend, half);
            list_remove(&half->lease_link);
        }
        twin_free(twin);
    }
}

/* The events */

static void grant(struct twin *twin)
{
    const struct entry *in_table = &twin->halves[SIDE_TABLE].entry;
    struct lease *lease = pair_lease(twin->pair, in_table->lease);
    if (!lease) {
        twin->stage = STAGE_BROKEN;
        entry_revoked(twin->entry, "the engine ran out of memory");
        return;
    }
    twin->stage = STAGE_HELD;
    lease_adopt(lease, twin->entry);
    entry_granted(twin->entry, in_table->number);
}

static void weigh_number(struct twin *twin)
{
    struct half *key = &twin->halves[SIDE_KEY];
    struct half *table = &twin->halves[SIDE_TABLE];
    if (table->entry.number >= key->entry.number) {
        twin->stage = STAGE_STAMPING;
        key->granted = false;
        redis_keys_stamp(&key->entry, table->entry.number);
    } else {
        twin->stage = STAGE_GIVING_BACK;
        redis_table_raise(table->entry.backend, table->entry.name, key->entry.number);
        release_half(table);
    }
}

void twin_on_granted(struct entry *entry)
{
    struct half *half = half_of(entry);
    struct twin *twin = half->twin;
    if (half->granted || half->releasing)
        return;
    half->granted = true;
    if (twin->stage == STAGE_KEY) {
        twin->stage = STAGE_TABLE;
        request_half(&twin->halves[SIDE_TABLE]);
    } else if (twin->stage == STAGE_TABLE) {
        weigh_number(twin);
    } else if ((twin->stage == STAGE_STAMPING || twin->stage == STAGE_CLAIMING) &&
               twin->halves[SIDE_KEY].granted && twin->halves[SIDE_TABLE].granted) {
        grant(twin);
    }
}

void twin_on_queued(struct entry *half)
{
    struct twin *twin = half_of(half)->twin;
    if (twin->stage < STAGE_HELD)
        entry_queued(twin->entry);
}

void twin_on_revoked(struct entry *half, const char *reason)
{
    struct twin *twin = half_of(half)->twin;
    if (twin->stage < STAGE_BROKEN && !half_of(half)->releasing) {
        twin->stage = STAGE_BROKEN;
        entry_revoked(twin->entry, reason);
    }
}

void twin_on_closed(struct entry *entry, const dlock_error *outcome)
{
    struct half *half = half_of(entry);
    struct twin *twin = half->twin;
    half->open = false;
    if (twin->stage == STAGE_GIVING_BACK && half->releasing) {
        twin->stage = STAGE_TABLE;
        request_half(half);
    } else if (twin->stage == STAGE_ENDING) {
        note_failure(twin, outcome);
        close_if_done(&twin->timer);
    } else if (twin->stage < STAGE_CLAIMING) {
        fail(twin, outcome);
    } else if (outcome) {
        note_failure(twin, outcome);
        twin_on_revoked(entry, outcome->message);
    }
}

size_t twin_info(const struct entry *half, char *info)
{
    const struct twin *twin = half_of(half)->twin;
    return twin->entry ? entry_info(twin->entry, info) : 0;
}
