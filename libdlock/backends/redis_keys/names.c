/* Locks sit at their bare names. dlock's own few keys begin with "NAMESPACE:keys:". */
#include "backends/redis_keys/keys.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OWN_INFIX ":keys:"

void keys_name_channels(struct keys *keys)
{
    if (keys->hashes)
        (void)snprintf(keys->channel_prefix, CHANNEL_PREFIX_SIZE, "redisson_lock__channel:");
    else
        (void)snprintf(keys->channel_prefix, CHANNEL_PREFIX_SIZE,
                       "%s:free:", keys->address->namespace);
}

struct span keys_channel(const struct keys *keys, const char *name, char *out)
{
    bool braced = keys->hashes && !strchr(name, '{');
    (void)snprintf(out, CHANNEL_PREFIX_SIZE + NAME_SIZE_MAX, braced ? "%s{%s}" : "%s%s",
                   keys->channel_prefix, name);
    return span_of(out);
}

bool keys_name_reserved(const struct keys *keys, const char *name)
{
    size_t size = strlen(keys->address->namespace);
    if (strncmp(name, keys->address->namespace, size) != 0)
        return false;
    struct span rest = span_of(name + size);
    bool joined = span_cut(&rest, ':').size == 0;
    struct span word = span_cut(&rest, ':');
    return joined && (span_is(word, "keys") || span_is(word, "table"));
}

unsigned keys_slot(const struct voter *voter, const char *name)
{
    return voter_in_cluster(voter) ? redis_slot(span_of(name)) : 0;
}

/* For each slot, the least positive number that hashes to it. */
static uint32_t *find_slot_tags(void)
{
    uint32_t *tags = calloc(REDIS_SLOTS, sizeof *tags);
    for (uint32_t tag = 1, found = 0; tags && found < REDIS_SLOTS; tag++) {
        char digits[DECIMAL_SIZE_MAX];
        unsigned slot = redis_slot((struct span){digits, redis_decimal(digits, tag)});
        if (tags[slot] == 0) {
            tags[slot] = tag;
            found++;
        }
    }
    return tags;
}

size_t keys_own_count(const struct keys *keys)
{
    return keys->mode == MODE_REDLOCK ? 3 : 2;
}

void keys_add_own(struct voter *voter, unsigned slot)
{
    struct keys *keys = voter->keys;
    char key[128];
    char *end = stpcpy(stpcpy(key, keys->address->namespace), OWN_INFIX);
    if (voter_in_cluster(voter)) {
        if (!keys->slot_tags)
            keys->slot_tags = find_slot_tags();
        if (!keys->slot_tags) {
            keys->command.words.failed = true;
            return;
        }
        *end++ = '{';
        end = stpcpy(end + redis_decimal(end, keys->slot_tags[slot]), "}:");
    }
    const char *const endings[] = {"counter", keys->id, "longest-lease"};
    for (size_t i = 0; i < keys_own_count(keys); i++)
        redis_add(&keys->command, key, (size_t)(stpcpy(end, endings[i]) - key));
}

void keys_add_settings(struct voter *voter)
{
    struct keys *keys = voter->keys;
    char settings[64 + CHANNEL_PREFIX_SIZE];
    (void)snprintf(settings, sizeof settings, "%c %c %d %s %" PRIu64 " %s",
                   keys->hashes ? 'h' : 's', keys->mode, voter_in_cluster(voter), keys->id,
                   (keys->backend.lease_us + MILLISECOND - 1) / MILLISECOND, keys->channel_prefix);
    redis_add_text(&keys->command, settings);
}
