/* The client's side of a hold: the state machine of proto/README.md. It runs within a turn, and
 * never blocks. */
#ifndef DLOCK_API_TENURE_H
#define DLOCK_API_TENURE_H

#include "api/channel.h"
#include "core/order.h"

enum tenure_state {
    TENURE_WAITING,
    TENURE_HELD,
    TENURE_CLAIMING, /* Held, on a connection that has ended. */
    TENURE_LOST,
    TENURE_RELEASING,
    TENURE_ENDED
};

struct tenure;

/* NULL outcomes are success. No event may free the tenure or call this interface. */
struct tenure_events {
    void (*acquired)(struct tenure *tenure, const dlock_error *failure);
    /* DLOCK_LOST, or DLOCK_CLOSED when the user closes the client. */
    void (*invalidated)(struct tenure *tenure, const dlock_error *cause);
    void (*released)(struct tenure *tenure, const dlock_error *failure);
};

struct tenure {
    struct call call;
    const struct tenure_events *events; /* NULL once its owner has let go. */
    void *owner;
    enum tenure_state state;
    struct order order; /* With copies of its text. */
    uint64_t since;
    uint64_t *tokens;
    struct span ticket;
    uint32_t attempt;
    bool release_awaited;

    struct client_lease *lease; /* While it is held. */
    struct list lease_link;
    uint64_t deadline; /* While it has no lease. */
    uint64_t limit, margin;
};

int tenure_start(struct tenure **tenure, struct channel *channel, const struct order *order,
                 const struct tenure_events *events, void *owner, dlock_error *error);

/* Ends a wait with `acquired`. */
void tenure_cancel(struct tenure *tenure);

/* For one that has been granted. True if `released` will follow. */
bool tenure_release(struct tenure *tenure, bool confirmed);

/* Lets go of one that is released or has ended. It frees itself once its release is on its way. */
void tenure_drop(struct tenure *tenure);

/* 0 unless it is valid. */
uint64_t tenure_deadline(const struct tenure *tenure);

void tenures_extend(struct channel *channel, uint64_t lease, uint64_t valid_until);

#endif
