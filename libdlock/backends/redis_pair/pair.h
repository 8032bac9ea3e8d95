/* The insides of the pair. redis_pair.c joins two back ends and their leases; twin.c joins an
 * entry's two halves. */
#ifndef DLOCK_BACKENDS_REDIS_PAIR_PAIR_H
#define DLOCK_BACKENDS_REDIS_PAIR_PAIR_H

#include "backends/shortage.h"
#include "core/lease.h"

enum side { SIDE_KEY, SIDE_TABLE, SIDES };

struct pair {
    struct backend backend;
    struct backend *sides[SIDES];
    struct list orphans; /* Twins whose entry is gone. */
    uint64_t free_at;    /* Of the lease that was last abandoned. */
    unsigned running;
    struct task introduction;
    struct shortage shortage;
};

static inline struct pair *pair_of(struct backend *backend)
{
    return container_of(backend, struct pair, backend);
}

/* The lease that lasts as long as both this one of the table's and the keys'. NULL if out of
 * memory. */
struct lease *pair_lease(struct pair *pair, struct lease *of_table);

/* The pair's ops on entries. An entry's state is a pointer to its twin. */
void twin_request(struct backend *backend, struct entry *entry);
void twin_claim(struct backend *backend, struct entry *entry);
void twin_release(struct backend *backend, struct entry *entry);
void twin_describe(struct backend *backend, struct entry *entry);
void twin_forget(struct backend *backend, struct entry *entry);
void twins_discard(struct pair *pair);

/* The sides' events. */
void twin_on_queued(struct entry *half);
void twin_on_granted(struct entry *half);
void twin_on_revoked(struct entry *half, const char *reason);
void twin_on_closed(struct entry *half, const dlock_error *outcome);
size_t twin_info(const struct entry *half, char *info);

#endif
