/* The life of a hold in the engine, from a client's request to its end. */
#ifndef DLOCK_CORE_HOLD_H
#define DLOCK_CORE_HOLD_H

#include "core/order.h"
#include "core/queue.h"
#include "core/session.h"

enum hold_state { HOLD_NEW, HOLD_WAITING, HOLD_CLAIMING, HOLD_HELD, HOLD_LOST, HOLD_RELEASING };

struct hold {
    struct request request;
    struct route *route;
    struct caller *caller;
    struct terms terms;
    struct list link;   /* In route->holds, once its client may believe in it. */
    struct timer timer; /* The end of the present state. */
    struct stake *stake;

    uint64_t since;
    uint64_t limit;    /* The end of max_hold, or NEVER; while waiting, its length. */
    uint64_t deadline; /* The latest that the client may know of, apart from its stake's. */
    uint64_t secret;
    uint32_t attempt;
    uint32_t margin_ms;

    uint8_t state; /* hold_state */
    bool waits_forever;
    uint16_t progress; /* How many parts are granted; while releasing, how many are still out. */
    uint16_t part_count, name_count;
    /* Distinct, and sorted by name. With several names, each one's index into them follows; then
     * the note, if there is one. */
    struct part parts[];
};

struct claim {
    struct span ticket;
    uint32_t attempt;
    uint64_t valid_until, limit; /* On the client's clock. */
};

/* A client's requests. On failure nothing else is sent. */
int hold_acquire(struct session *session, uint64_t id, const struct order *order,
                 dlock_error *error);
int hold_claim(struct session *session, uint64_t id, const struct order *order,
               const struct claim *claim, dlock_error *error);
int hold_release(struct session *session, uint64_t id, bool confirmed, dlock_error *error);
void hold_confirm_loss(struct session *session, uint64_t id);

/* The queue's answers. After `lost` the part may still have its entry. */
void hold_part_granted(struct part *part);
void hold_part_failed(struct part *part, const dlock_error *failure);
void hold_part_lost(struct part *part, const dlock_error *cause);
void hold_part_released(struct part *part, const dlock_error *outcome, bool lease_ended);

/* NULL if it has none. */
const char *hold_note(const struct hold *hold);

uint64_t hold_oldest_age(const struct route *route);

/* Frees the holds that sessions have left behind, without releasing them. */
void holds_discard(struct route *route);

#endif
