#include "cli/lock_json.h"

#include "cli/output.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

static json_t *party_json(const dlock_party *party)
{
    /* clang-format off */
    return json_pack("{s:s, s:I, s:s, s:o, s:I, s:s, s:b, s:I, s:I, s:b, s:b, s:I}",
        "host", party->host,
        "pid", (json_int_t)party->pid,
        "command", party->command,
        "token", party->token ? json_sprintf("%" PRIu64, party->token) : json_null(),
        "age_ms", (json_int_t)party->age_ms,
        "note", party->note,
        "shared", party->shared,
        "permits", (json_int_t)party->permits,
        "queued", (json_int_t)party->queued,
        "broken", party->broken,
        "released", party->released,
        "min_hold_left_ms", (json_int_t)party->min_hold_left_ms);
    /* clang-format on */
}

static json_t *parties_json(const dlock_party *first)
{
    json_t *array = allocated(json_array());
    for (const dlock_party *party = first; party; party = party->next)
        json_array_append_new(array, allocated(party_json(party)));
    return array;
}

void lock_json_print(const dlock_lock *lock)
{
    /* clang-format off */
    json_t *object = allocated(json_pack("{s:s, s:I, s:I, s:o, s:o}",
        "name", lock->name,
        "holder_count", (json_int_t)lock->holder_count,
        "waiter_count", (json_int_t)lock->waiter_count,
        "holders", parties_json(lock->holders),
        "waiters", parties_json(lock->waiters)));
    /* clang-format on */
    json_dumpf(object, stdout, JSON_ENSURE_ASCII);
    json_decref(object);
}
