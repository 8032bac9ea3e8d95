#include "backends/redis_keys/redis_keys.h"

#include "backends/redis_keys/keys.h"
#include "backends/redlock/redlock.h"
#include "keys_look_lua.h"
#include "keys_operate_lua.h"

#include <stdlib.h>
#include <string.h>

static struct keys *keys_of(struct backend *backend)
{
    return container_of(backend, struct keys, backend);
}

/* NULL if there was no memory for one. */
static struct key_place *place_of(const struct entry *entry)
{
    return *(struct key_place **)entry->state;
}

static int check(struct backend *backend, const char *name, const struct terms *terms,
                 dlock_error *error)
{
    struct keys *keys = keys_of(backend);
    const char *option = terms->permits       ? "permits"
                         : terms->shared      ? "shared"
                         : terms->fair        ? "fair"
                         : terms->min_hold_ms ? "min_hold"
                         : terms->has_note    ? "note"
                                              : NULL;
    if (option)
        return error_set(
            error, DLOCK_UNSUPPORTED,
            "%s has only plain exclusive locks: leave out `%s`, or use Redis's default "
            "layout",
            keys_by_majority(keys) ? "Redlock" : "this layout", option);
    if (keys_name_reserved(keys, name))
        return error_set(error, DLOCK_INVALID,
                         "the name '%.100s' is among dlock's own keys: choose another", name);
    return DLOCK_OK;
}

static struct key_place *make_place(struct keys *keys, struct entry *entry)
{
    *(struct key_place **)entry->state = key_place_new(keys, entry);
    if (!place_of(entry))
        shortage_add_entry(&keys->shortage, entry);
    return place_of(entry);
}

static void request(struct backend *backend, struct entry *entry)
{
    struct keys *keys = keys_of(backend);
    struct key_place *place = make_place(keys, entry);
    if (!place)
        return;
    if (keys->last_released && !entry->terms.try_only &&
        strcmp(keys->last_released->name, entry->name) == 0)
        key_vigil_rest(place, keys->last_held_for);
    else
        key_place_take(place);
}

static void claim(struct backend *backend, struct entry *entry)
{
    if (make_place(keys_of(backend), entry))
        key_place_claim(place_of(entry));
}

static void release(struct backend *backend, struct entry *entry)
{
    struct keys *keys = keys_of(backend);
    struct key_place *place = place_of(entry);
    if (!place)
        return;
    if (place->granted) {
        keys->last_released = place;
        keys->last_held_for = keys_now(keys) - place->since;
    }
    key_place_release(place);
}

static void describe(struct backend *backend, struct entry *entry)
{
    struct key_place *place = place_of(entry);
    for (size_t i = 0; place && place->phase == PHASE_HELD && i < place->keys->voter_count; i++) {
        place->ballots[i].outdated = true;
        ballot_send(&place->ballots[i]);
    }
}

void redis_keys_stamp(struct entry *entry, uint64_t number)
{
    key_place_stamp(place_of(entry), number);
}

static void renew(struct backend *backend, struct lease *lease)
{
    renewal_start(keys_of(backend));
}

/* The keys expire by themselves, no sooner than `free_at`. */
static void abandon(struct backend *backend, struct lease *lease, uint64_t free_at)
{
    renewal_stop(keys_of(backend));
    renewal_start(keys_of(backend));
}

static void forget(struct backend *backend, struct entry *entry)
{
    if (place_of(entry))
        key_place_forget(place_of(entry));
}

static void query(struct backend *backend, struct query *asked)
{
    keys_ask(keys_of(backend), asked);
}

static int obstacle(struct backend *backend, const char *name, dlock_error *error)
{
    struct keys *keys = keys_of(backend);
    dlock_error why;
    int code = keys_by_majority(keys) ? redlock_obstacle(keys, &why)
                                      : voter_obstacle(keys->voters, name, &why);
    return code ? error_copy(error, &why) : DLOCK_OK;
}

static void stop_if_idle(struct task *task)
{
    struct keys *keys = container_of(task, struct keys, stop_task);
    size_t idle = 0;
    for (size_t i = 0; i < keys->voter_count; i++)
        idle += voter_idle(&keys->voters[i]);
    if (idle < keys->majority)
        return;
    keys->stopping = false;
    backend_stopped(&keys->backend);
}

void keys_check_stop(struct keys *keys)
{
    if (keys->stopping)
        task_defer(keys_agenda(keys), &keys->stop_task, stop_if_idle);
}

static void stop(struct backend *backend)
{
    keys_of(backend)->stopping = true;
    keys_check_stop(keys_of(backend));
}

static void destroy(struct backend *backend)
{
    struct keys *keys = keys_of(backend);
    keys_end_questions(keys);
    shortage_end(&keys->shortage);
    for (size_t i = 0; i < keys->voter_count; i++)
        voter_close(&keys->voters[i]);
    renewal_stop(keys);
    lease_destroy(&keys->lease);
    task_cancel(&keys->stop_task);
    redis_command_free(&keys->command);
    free(keys->slot_tags);
    free(keys);
}

static const struct backend_ops ops = {
    .entry_size = sizeof(struct key_place *),
    .check = check,
    .request = request,
    .claim = claim,
    .release = release,
    .describe = describe,
    .renew = renew,
    .abandon = abandon,
    .forget = forget,
    .query = query,
    .obstacle = obstacle,
    .stop = stop,
    .destroy = destroy,
};

static enum keys_mode mode_of(const struct address *address)
{
    if (address->scheme == SCHEME_REDLOCK)
        return address->unsafe_failover ? MODE_UNSAFE_REDLOCK : MODE_REDLOCK;
    return address->layout == LAYOUT_PLAIN || address->layout == LAYOUT_REDISSON ? MODE_ALONE
                                                                                 : MODE_HALF;
}

int redis_keys_open(struct backend **backend, struct io *io, const struct address *address,
                    dlock_error *error)
{
    size_t count = address->scheme == SCHEME_REDLOCK ? address->host_count : 1;
    struct keys *keys = calloc(1, sizeof *keys + count * sizeof(struct voter));
    if (!keys)
        return error_no_memory(error);
    backend_init(&keys->backend, &ops, io_world(io), address->lease_us);
    keys->address = address;
    keys->mode = mode_of(address);
    keys->hashes = address->layout == LAYOUT_REDISSON || address->layout == LAYOUT_TABLE_REDISSON;
    keys->voter_count = count;
    keys->majority = count / 2 + 1;
    world_random_id(io_world(io), keys->id, sizeof keys->id);
    keys_name_channels(keys);
    keys->operate = keys_operate_lua;
    keys->look = keys_look_lua;
    lease_init(&keys->lease, &keys->backend);
    list_init(&keys->renewed);
    list_init(&keys->unrenewed);
    list_init(&keys->questions);
    shortage_init(&keys->shortage, &keys->backend);
    bool whole = true;
    for (size_t i = 0; i < count; i++)
        whole &= voter_open(&keys->voters[i], keys, io, i);
    if (!whole) {
        destroy(&keys->backend);
        return error_no_memory(error);
    }
    renewal_start(keys);
    *backend = &keys->backend;
    return DLOCK_OK;
}
