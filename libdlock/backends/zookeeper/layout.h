/* Where a lock's node is, what its children are called, and the order in which they are served. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_LAYOUT_H
#define DLOCK_BACKENDS_ZOOKEEPER_LAYOUT_H

#include "backends/address.h"
#include "backends/zookeeper/library.h"
#include "core/backend.h"

enum { ZK_ROOT_MAX = 512, ZK_HOME_SIZE = 640, ZK_PATH_SIZE = 2560, ZK_BUCKETS = 256 };

/* A parent's counter sticks or turns negative at 2^31, and then no longer orders its children. */
#define ZK_SEQUENCE_LIMIT ((UINT32_C(1) << 31) - 1024)

struct zk_layout {
    enum layout kind;
    const char *root;
    char home[ZK_HOME_SIZE]; /* The namespace's node. */
};

/* What a child's name says. */
struct zk_seat {
    uint32_t sequence;
    uint32_t permits;
    bool shared;
};

struct zk_contender {
    const char *name;
    struct zk_seat seat;
    bool gone; /* Known to have left since the listing. */
};

/* A lock's children in order of arrival. One allocation, for free(). */
struct zk_roster {
    size_t count;
    size_t first; /* All before this one are gone. */
    struct zk_contender contenders[];
};

int zk_layout_init(struct zk_layout *layout, const struct address *address, dlock_error *error);
int zk_layout_check(const struct zk_layout *layout, const char *name, const struct terms *terms,
                    dlock_error *error);

/* Whether `path` is `ancestor`, or lies below it. */
bool zk_path_within(const char *path, const char *ancestor);

/* By their bytes, in place. */
void zk_sort_children(const struct String_vector *children);

/* Each fills ZK_PATH_SIZE bytes at most, and returns them. */
char *zk_path(char *path, const char *format, ...) PRINTF_LIKE(2);
char *zk_bucket_path(char *path, const struct zk_layout *layout, unsigned bucket);
char *zk_lock_path(char *path, const struct zk_layout *layout, const char *name);

/* With `seat->sequence` appended if `numbered`; otherwise the server appends it. */
char *zk_child_path(char *path, const struct zk_layout *layout, const char *lock, const char *id,
                    const struct zk_seat *seat, bool numbered);

/* Curator's mutex and its read-write lock each overlook the other's children. So an entry there has
 * one of each kind: the mutex's is the twin, and comes right after. */
char *zk_twin_path(char *path, const char *lock, const char *id, const struct zk_seat *seat,
                   bool numbered);

/* False if it is no contender's name. */
bool zk_seat_read(struct zk_seat *seat, const struct zk_layout *layout, const char *child);

/* NULL if out of memory. */
struct zk_roster *zk_roster_read(const struct zk_layout *layout,
                                 const struct String_vector *children);

/* How many at its front hold the lock. */
size_t zk_roster_holders(const struct zk_roster *roster);

/* These return NULL if it is not there. */
struct zk_contender *zk_roster_find(struct zk_roster *roster, const struct zk_layout *layout,
                                    const char *path);
struct zk_contender *zk_roster_find_id(struct zk_roster *roster, const char *id);

#endif
