/* Spreads names over a Cluster's tables and ZooKeeper's buckets. It is part of both stored formats.
 */
#ifndef DLOCK_BACKENDS_NAME_HASH_H
#define DLOCK_BACKENDS_NAME_HASH_H

#include <stdint.h>

/* 32-bit FNV-1a. */
static inline uint32_t name_hash(const char *name)
{
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return hash;
}

#endif
