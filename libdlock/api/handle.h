/* A dlock_hold is a handle on a possession. A possession has several only through re-entry, and is
 * released with the last of them. Called within a turn. */
#ifndef DLOCK_API_HANDLE_H
#define DLOCK_API_HANDLE_H

#include "api/client.h"
#include "api/tenure.h"

/* A result, kept small because most are successes. */
struct outcome {
    bool known;
    int code;
    dlock_error *failure; /* NULL on success, or if there was no memory for it. */
};

struct possession {
    dlock_client *client;
    struct tenure *tenure;
    struct list handles; /* Those that are not released. */
    size_t references;   /* Handles that are not freed. */
    dlock_hold *releaser;
    struct outcome acquired;
    struct list sleepers;
    bool reentrant;
    struct list titles; /* See ownership.h. */
};

struct callback {
    struct job job;
    dlock_hold *hold;
    const struct outcome *outcome;
    dlock_hold_fn function;
    void *context;
};

struct dlock_hold {
    struct possession *possession;
    struct list link;
    size_t references; /* Its user, calls that sleep on it, and callbacks that are posted. */
    struct outcome invalidated, released;
    struct callback on_acquired, on_lost, on_released;
    bool releasing;
    bool in_loss_callback;
    pthread_t loss_thread;
    /* A re-entrant handle may name its locks in another order, or only some of them. */
    size_t token_count;
    const uint64_t *tokens;
};

int outcome_get(const struct outcome *outcome, dlock_error *error);

/* Starts an acquire. */
int handle_start(dlock_hold **hold, dlock_client *client, const struct order *order, bool reentrant,
                 dlock_error *error);

/* A further handle on a valid possession that covers all the order's names. */
int handle_reenter(dlock_hold **hold, struct possession *possession, const struct order *order,
                   dlock_error *error);

/* Ends the handle, once. Its outcome is known on return, or arrives later if it is `confirmed`. */
void handle_release(dlock_hold *hold, bool confirmed);

/* Sleeps until the outcome is known, or the time is `until`. */
void handle_await(dlock_hold *hold, const struct outcome *outcome, uint64_t until);

/* Has the function called once the callback's outcome is known. */
void handle_call_back(struct callback *callback, dlock_hold_fn function, void *context);

void handle_drop(dlock_hold *hold);

#endif
