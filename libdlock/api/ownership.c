#include "api/ownership.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_SIZE_MAX = sizeof(uint64_t) + NOTE_SIZE_MAX + 1 + NAME_SIZE_MAX };

/* One thread's right to one name. */
struct title {
    struct map_node node;
    struct list link;
    struct possession *possession;
    char key[];
};

/* A pthread_t is used again after its thread ends, and the new thread must not inherit its locks.
 */
static uint64_t this_thread(void)
{
    static atomic_uint_fast64_t last;
    static thread_local uint64_t ours;
    if (ours == 0)
        ours = ++last;
    return ours;
}

static size_t make_key(char key[KEY_SIZE_MAX], const struct order *order, size_t index)
{
    char *end = mempcpy(key, &(uint64_t){this_thread()}, sizeof(uint64_t));
    end = mempcpy(stpcpy(end, order->backend) + 1, order->names[index].bytes,
                  order->names[index].size);
    return (size_t)(end - key);
}

static struct possession *find_owned(dlock_client *client, const struct order *order, size_t index)
{
    char key[KEY_SIZE_MAX];
    struct map_node *node = map_find(&client->owned, key, make_key(key, order, index));
    return node ? container_of(node, struct title, node)->possession : NULL;
}

static bool mode_covers(const struct order *held, const struct order *wanted)
{
    struct terms have = order_terms(held);
    struct terms want = order_terms(wanted);
    if (!have.shared)
        return want.permits == 0;
    return want.shared && want.permits == have.permits;
}

int ownership_check(struct possession **reentered, dlock_client *client, const struct order *order,
                    bool reentrant, dlock_error *error)
{
    struct possession *owned = NULL;
    const char *name = NULL;
    size_t covered = 0;
    *reentered = NULL;
    for (size_t i = 0; i < order->name_count && map_count(&client->owned) > 0; i++) {
        struct possession *found = find_owned(client, order, i);
        /* A lost hold blocks nobody for long, but re-entering it must not look like success. */
        if (found && !tenure_deadline(found->tenure) && !(reentrant && found->reentrant)) {
            ownership_end(found);
            found = NULL;
        }
        if (found && !owned) {
            owned = found;
            name = order->names[i].bytes;
        }
        covered += found && found == owned;
    }
    if (!owned)
        return DLOCK_OK;
    if (reentrant && owned->reentrant && covered == order->name_count &&
        mode_covers(&owned->tenure->order, order)) {
        *reentered = owned;
        return outcome_get(&container_of(owned->handles.next, dlock_hold, link)->invalidated,
                           error);
    }
    if (order->wait_ms == 0 || (order->permits && owned->tenure->order.permits))
        return DLOCK_OK;
    return error_set(error, DLOCK_INVALID,
                     "this thread already holds '%.200s', so it could wait for itself: use "
                     "DLOCK_REENTRANT on both calls, with the same mode and no further names, or "
                     "DLOCK_DETACHED if another thread releases it",
                     name);
}

int ownership_begin(struct possession *possession, dlock_error *error)
{
    struct map *owned = &possession->client->owned;
    const struct order *order = &possession->tenure->order;
    for (size_t i = 0; i < order->name_count; i++) {
        char key[KEY_SIZE_MAX];
        size_t size = make_key(key, order, i);
        if (map_find(owned, key, size))
            continue;
        struct title *title = malloc(sizeof *title + size);
        if (!title || !map_add(owned, &title->node, memcpy(title->key, key, size), size)) {
            free(title);
            return error_no_memory(error);
        }
        title->possession = possession;
        list_append(&possession->titles, &title->link);
    }
    return DLOCK_OK;
}

void ownership_end(struct possession *possession)
{
    for (struct list *node; (node = list_pop(&possession->titles));) {
        struct title *title = container_of(node, struct title, link);
        map_remove(&possession->client->owned, &title->node);
        free(title);
    }
}
