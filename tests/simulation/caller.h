/* A thread of an application: it takes locks of random kinds, holds them, and lets go. */
#ifndef SIMULATION_CALLER_H
#define SIMULATION_CALLER_H

#include "checker.h"

struct caller_script {
    struct record record;
    struct channel *channel;
    const uint64_t *lease; /* Its engine's, at present. */
    struct timer timer;
    unsigned acquires_left;
    bool probe; /* It asks for every name until it has them, and keeps them. */
    bool done;
};

/* Chooses the kinds of lock that this run uses. */
void callers_begin(void);

/* Within a turn. */
void caller_start(struct caller_script *caller, uint64_t pause);

/* After its channel has closed. */
void caller_stop(struct caller_script *caller);

#endif
