/* What a client asks for in an acquire, and whether that makes sense. */
#ifndef DLOCK_CORE_ORDER_H
#define DLOCK_CORE_ORDER_H

#include "core/backend.h"

struct order {
    const char *backend;
    const struct span *names;
    size_t name_count;
    int64_t wait_ms; /* 0 is a try; DLOCK_WAIT_FOREVER has no limit. */
    uint64_t min_hold_ms, max_hold_ms;
    uint32_t permits;
    bool shared, fair;
    struct span note;
};

int order_check(const struct order *order, dlock_error *error);
int name_check(struct span name, dlock_error *error);
int wait_check(int64_t wait_ms, dlock_error *error);

/* For a note, a reason or a prefix; `what` names it in the message. */
int text_check(struct span text, size_t size_max, const char *what, dlock_error *error);

struct terms order_terms(const struct order *order);

/* When a wait that begins `now` is over. One with no limit gives a peer that was never `reached` as
 * long as a try does, so that a wrong address is an error and not a hang. */
uint64_t wait_end(int64_t wait_ms, uint64_t now, bool reached);

#endif
