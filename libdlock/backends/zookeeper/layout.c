#include "backends/zookeeper/layout.h"

#include "backends/name_hash.h"
#include "backends/zookeeper/record.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TWIN_MARK "lock-"

/* What stands before the sequence number in other clients' names. */
static const struct {
    const char *text;
    bool shared;
} marks[] = {
    {TWIN_MARK, false},  {"__WRIT__", false}, {"__READ__", true},
    {"__lock__", false}, {"__rlock__", true},
};

char *zk_path(char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, ZK_PATH_SIZE, format, arguments);
    va_end(arguments);
    return path;
}

/* ZooKeeper refuses controls, U+D800 to U+F8FF, and all from U+FFF0 on. `at` is in valid UTF-8. */
static bool is_forbidden(const unsigned char *at)
{
    return at[0] < 0x20 || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) || at[0] == 0xee ||
           (at[0] == 0xef && (at[1] < 0xa4 || (at[1] == 0xbf && at[2] >= 0xb0))) || at[0] >= 0xf0;
}

/* Whether ZooKeeper accepts it as the path of a node. */
static bool is_valid_path(const char *path)
{
    if (path[0] != '/' || !text_valid(span_of(path)))
        return false;
    for (const char *at = path; *at; at++) {
        if (is_forbidden((const unsigned char *)at))
            return false;
        size_t dots = *at == '/' ? strspn(at + 1, ".") : 3;
        if (dots <= 2 && (at[1 + dots] == '/' || at[1 + dots] == '\0'))
            return false;
    }
    return true;
}

bool zk_path_within(const char *path, const char *ancestor)
{
    size_t size = strlen(ancestor);
    return strncmp(path, ancestor, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

int zk_layout_init(struct zk_layout *layout, const struct address *address, dlock_error *error)
{
    layout->kind = address->layout;
    layout->root = address->path ? address->path : "";
    snprintf(layout->home, sizeof layout->home, "%s/%s", layout->root, address->namespace);
    if (strlen(layout->root) > ZK_ROOT_MAX || !is_valid_path(layout->home) ||
        zk_path_within(layout->home, "/zookeeper"))
        return error_set(error, DLOCK_INVALID,
                         "the URL's root and namespace make no usable ZooKeeper path: write a root "
                         "such as /apps/locks, of at most %d bytes, outside /zookeeper, not %s",
                         ZK_ROOT_MAX, layout->home);
    return DLOCK_OK;
}

int zk_layout_check(const struct zk_layout *layout, const char *name, const struct terms *terms,
                    dlock_error *error)
{
    if (terms->min_hold_ms)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "ZooKeeper cannot keep a lock for min_hold once its holder is gone: use a "
                         "Redis back end, or hold the lock for that long");
    if (layout->kind == LAYOUT_OWN)
        return DLOCK_OK;
    if (terms->permits)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "Curator's and kazoo's lock layouts have no permits: leave out layout=");
    if (!is_valid_path(name))
        return error_set(error, DLOCK_INVALID,
                         "in this layout a lock's name is its ZooKeeper path, such as /locks/report"
                         ": start it with /, and use no empty, . or .. part, control or emoji");
    char path[ZK_PATH_SIZE];
    char reserved[ZK_PATH_SIZE];
    zk_lock_path(path, layout, name);
    if (zk_path_within(path, "/zookeeper") ||
        zk_path_within(path, zk_path(reserved, "%s/names", layout->home)) ||
        zk_path_within(path, zk_path(reserved, "%s/sessions", layout->home)))
        return error_set(error, DLOCK_INVALID,
                         "%s is ZooKeeper's or dlock's own: choose another name or namespace",
                         path);
    return DLOCK_OK;
}

char *zk_bucket_path(char *path, const struct zk_layout *layout, unsigned bucket)
{
    return zk_path(path, "%s/names/%02x", layout->home, bucket);
}

/* It is part of the stored format. */
static unsigned bucket_of(const char *name)
{
    uint32_t hash = name_hash(name);
    return (hash ^ hash >> 8 ^ hash >> 16 ^ hash >> 24) % ZK_BUCKETS;
}

char *zk_lock_path(char *path, const struct zk_layout *layout, const char *name)
{
    if (layout->kind != LAYOUT_OWN)
        return zk_path(path, "%s%s", layout->root, name);
    char *end = strchr(zk_bucket_path(path, layout, bucket_of(name)), '\0');
    *end++ = '/';
    zk_escape(end, (struct span){name, strnlen(name, NAME_SIZE_MAX)});
    return path;
}

static char *add_sequence(char *path, uint32_t sequence, bool numbered)
{
    size_t size = strlen(path);
    if (numbered)
        snprintf(path + size, ZK_PATH_SIZE - size, "%010" PRId32, (int32_t)sequence);
    return path;
}

char *zk_child_path(char *path, const struct zk_layout *layout, const char *lock, const char *id,
                    const struct zk_seat *seat, bool numbered)
{
    if (layout->kind == LAYOUT_CURATOR)
        zk_path(path, "%s/_c_%s-%s", lock, id, seat->shared ? "__READ__" : "__WRIT__");
    else if (layout->kind == LAYOUT_KAZOO)
        zk_path(path, "%s/%s%s", lock, id, seat->shared ? "__rlock__" : "__lock__");
    else if (seat->shared)
        zk_path(path, "%s/%ss%" PRIu32 "_", lock, id, seat->permits);
    else
        zk_path(path, "%s/%sx_", lock, id);
    return add_sequence(path, seat->sequence, numbered);
}

char *zk_twin_path(char *path, const char *lock, const char *id, const struct zk_seat *seat,
                   bool numbered)
{
    return add_sequence(zk_path(path, "%s/_c_%s-" TWIN_MARK, lock, id), seat->sequence + 1,
                        numbered);
}

static bool read_sequence(uint32_t *sequence, const char *text)
{
    const char *digits = text + (*text == '-');
    size_t size = strlen(text);
    if (size < 10 || size > 11 || digits[strspn(digits, "0123456789")] != '\0')
        return false;
    *sequence = (uint32_t)strtoll(text, NULL, 10);
    return true;
}

bool zk_seat_read(struct zk_seat *seat, const struct zk_layout *layout, const char *child)
{
    *seat = (struct zk_seat){0};
    if (layout->kind == LAYOUT_OWN) {
        const char *bar = strchr(child, '_');
        if (!bar || bar - child <= ENTRY_ID_SIZE)
            return false;
        seat->shared = child[ENTRY_ID_SIZE] == 's';
        seat->permits = seat->shared ? strtoul(child + ENTRY_ID_SIZE + 1, NULL, 10) : 0;
        return read_sequence(&seat->sequence, bar + 1);
    }
    for (size_t i = 0; i < sizeof marks / sizeof marks[0]; i++) {
        seat->shared = marks[i].shared;
        for (const char *at = child; (at = strstr(at, marks[i].text)); at++)
            if (read_sequence(&seat->sequence, at + strlen(marks[i].text)))
                return true;
    }
    return false;
}

static int by_arrival(const void *left, const void *right)
{
    const struct zk_contender *a = left;
    const struct zk_contender *b = right;
    if (a->seat.sequence != b->seat.sequence)
        return a->seat.sequence < b->seat.sequence ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void drop_twins(struct zk_roster *roster)
{
    const size_t id_end = strlen("_c_") + ENTRY_ID_SIZE + 1;
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        const char *name = roster->contenders[i].name;
        bool twin = kept > 0 && strlen(name) > id_end &&
                    strncmp(name + id_end, TWIN_MARK, strlen(TWIN_MARK)) == 0 &&
                    strncmp(name, roster->contenders[kept - 1].name, id_end) == 0;
        if (!twin)
            roster->contenders[kept++] = roster->contenders[i];
    }
    roster->count = kept;
}

struct zk_roster *zk_roster_read(const struct zk_layout *layout,
                                 const struct String_vector *children)
{
    size_t count = children ? children->count : 0;
    size_t size = sizeof(struct zk_roster) + count * sizeof(struct zk_contender);
    for (size_t i = 0; i < count; i++)
        size += strlen(children->data[i]) + 1;
    struct zk_roster *roster = malloc(size);
    if (!roster)
        return NULL;
    roster->count = roster->first = 0;
    char *names = (char *)&roster->contenders[count];
    for (size_t i = 0; i < count; i++) {
        struct zk_contender contender = {.name = names};
        if (zk_seat_read(&contender.seat, layout, children->data[i])) {
            names = stpcpy(names, children->data[i]) + 1;
            roster->contenders[roster->count++] = contender;
        }
    }
    qsort(roster->contenders, roster->count, sizeof roster->contenders[0], by_arrival);
    if (layout->kind == LAYOUT_CURATOR)
        drop_twins(roster);
    return roster;
}

size_t zk_roster_holders(const struct zk_roster *roster)
{
    size_t count = 0;
    for (; count < roster->count; count++) {
        const struct zk_seat *seat = &roster->contenders[count].seat;
        if (!seat->shared)
            return count ? count : 1;
        if (seat->permits && count >= seat->permits)
            break;
    }
    return count;
}

struct zk_contender *zk_roster_find(struct zk_roster *roster, const struct zk_layout *layout,
                                    const char *path)
{
    struct zk_contender key = {.name = strrchr(path, '/') + 1};
    if (!roster || !zk_seat_read(&key.seat, layout, key.name))
        return NULL;
    return bsearch(&key, roster->contenders, roster->count, sizeof key, by_arrival);
}

struct zk_contender *zk_roster_find_id(struct zk_roster *roster, const char *id)
{
    for (size_t i = 0; i < roster->count; i++) {
        const char *name = roster->contenders[i].name;
        if (strncmp(name + (strncmp(name, "_c_", 3) == 0 ? 3 : 0), id, ENTRY_ID_SIZE) == 0)
            return &roster->contenders[i];
    }
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void zk_sort_children(const struct String_vector *children)
{
    if (children->count)
        qsort(children->data, children->count, sizeof children->data[0], by_name);
}
