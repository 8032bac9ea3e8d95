/* Entries and queries for which there was no memory. An op may not answer, so they are refused at
 * the end of the turn. */
#ifndef DLOCK_BACKENDS_SHORTAGE_H
#define DLOCK_BACKENDS_SHORTAGE_H

#include "core/query.h"

struct shortage {
    struct agenda *agenda;
    struct list entries, queries;
    struct task task;
};

void shortage_init(struct shortage *shortage, struct backend *backend);

/* The entry must be in no lease. */
void shortage_add_entry(struct shortage *shortage, struct entry *entry);
void shortage_add_query(struct shortage *shortage, struct query *query);

/* Refuses what is left at once, for a back end's `destroy`. */
void shortage_end(struct shortage *shortage);

#endif
