/* Checks the promises from outside: it sees what callers are told, and the true time. */
#ifndef SIMULATION_CHECKER_H
#define SIMULATION_CHECKER_H

#include "api/tenure.h"
#include "process.h"

enum { NAMES = 3 };
extern const struct span lock_names[NAMES];

/* One acquire, from its start until its caller lets go of it. */
struct record {
    struct list link;
    char who[32];
    struct io *io;
    struct tenure *tenure;
    unsigned first_name; /* Its names are consecutive. */
    uint64_t margin, asked_at;

    uint64_t valid_from, valid_until; /* Both 0 until it is first seen valid. */
    char superseded_by[32];
};

/* `ready_at` is when a run with no fault can grant. */
void checker_begin(uint64_t ready_at);
void checker_before_step(void);
void checker_after_step(void);

void checker_asked(struct record *record);
void checker_refused(struct record *record, const dlock_error *failure);
void checker_lost(struct record *record, const dlock_error *cause);

/* It is released, or its process is gone. Harmless if repeated. */
void checker_ended(struct record *record);

/* The host's holds may move to an agent with this lease. */
void checker_new_agent(unsigned host, uint64_t lease);

#endif
