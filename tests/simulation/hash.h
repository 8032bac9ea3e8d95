/* A Redis hash, small enough for a sorted array. */
#ifndef SIMULATION_HASH_H
#define SIMULATION_HASH_H

#include "core/text.h"

enum { HASH_FIELDS_MAX = 256 };

/* Empty when zeroed. Its texts last until the run ends, so assignment copies it. */
struct hash {
    size_t count;
    struct hash_row {
        struct span field, value;
    } rows[HASH_FIELDS_MAX];
};

/* NULL if there is none. */
const struct span *hash_get(const struct hash *hash, struct span field);

/* These return whether the number of fields has changed. */
bool hash_set(struct hash *hash, struct span field, struct span value);
bool hash_delete(struct hash *hash, struct span field);

#endif
