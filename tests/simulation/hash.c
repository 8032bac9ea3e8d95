#include "hash.h"

#include "run.h"

#include <string.h>

static int compare(struct span a, struct span b)
{
    int order = memcmp(a.bytes, b.bytes, earlier(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Gives the index at which the field is, or belongs. */
static bool find(const struct hash *hash, struct span field, size_t *index)
{
    size_t end = hash->count;
    for (*index = 0; *index < end;) {
        size_t middle = (*index + end) / 2;
        int order = compare(hash->rows[middle].field, field);
        if (order == 0) {
            *index = middle;
            return true;
        }
        if (order < 0)
            *index = middle + 1;
        else
            end = middle;
    }
    return false;
}

static struct span copy_of(struct span text)
{
    return (struct span){memcpy(run_allocate(text.size + 1), text.bytes, text.size), text.size};
}

const struct span *hash_get(const struct hash *hash, struct span field)
{
    size_t index;
    return find(hash, field, &index) ? &hash->rows[index].value : NULL;
}

bool hash_set(struct hash *hash, struct span field, struct span value)
{
    size_t index;
    bool is_new = !find(hash, field, &index);
    if (is_new && hash->count == HASH_FIELDS_MAX) {
        violation("P5: the table has grown past %d fields", HASH_FIELDS_MAX);
        return false;
    }
    struct hash_row *row = &hash->rows[index];
    if (is_new) {
        memmove(row + 1, row, (hash->count++ - index) * sizeof *row);
        row->field = copy_of(field);
    }
    row->value = copy_of(value);
    return is_new;
}

bool hash_delete(struct hash *hash, struct span field)
{
    size_t index;
    if (!find(hash, field, &index))
        return false;
    struct hash_row *row = &hash->rows[index];
    memmove(row, row + 1, (--hash->count - index) * sizeof *row);
    return true;
}
