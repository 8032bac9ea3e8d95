#include "core/map.h"

bool map_add(struct map *map, struct map_node *node, const void *key, size_t size)
{
    HASH_ADD_KEYPTR(hh, map->head, key, size, node);
    return node->hh.tbl != NULL;
}

struct map_node *map_find(const struct map *map, const void *key, size_t size)
{
    struct map_node *node = NULL;
    HASH_FIND(hh, map->head, key, size, node);
    return node;
}

void map_remove(struct map *map, struct map_node *node)
{
    HASH_DELETE(hh, map->head, node);
}

size_t map_count(const struct map *map)
{
    return HASH_COUNT(map->head);
}

unsigned map_hash(const void *key, size_t size)
{
    unsigned hash;
    HASH_VALUE(key, size, hash);
    return hash;
}

struct map_node *map_first(const struct map *map)
{
    return map->head;
}

struct map_node *map_next(const struct map_node *node)
{
    return node->hh.next;
}
