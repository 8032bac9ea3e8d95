/* Hash maps of nodes that live inside their owners. */
#ifndef DLOCK_CORE_MAP_H
#define DLOCK_CORE_MAP_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct map_node {
    UT_hash_handle hh;
};

/* A zeroed map is empty, and an empty one owns no memory. */
struct map {
    struct map_node *head;
};

/* `key` is borrowed until the node is removed. False if memory ran out. */
bool map_add(struct map *map, struct map_node *node, const void *key, size_t size);
struct map_node *map_find(const struct map *map, const void *key, size_t size);
void map_remove(struct map *map, struct map_node *node);
size_t map_count(const struct map *map);
unsigned map_hash(const void *key, size_t size);

/* In order of insertion; NULL at the end. */
struct map_node *map_first(const struct map *map);
struct map_node *map_next(const struct map_node *node);

#endif
