/* Threads that run users' callbacks, so that none can hold up the loop. Called within a turn. */
#ifndef DLOCK_API_LANE_H
#define DLOCK_API_LANE_H

#include "core/list.h"
#include "dlock.h"

struct job {
    struct list link;
    /* Starts and returns within a turn, and leaves it around the user's code. */
    void (*run)(struct job *job);
};

struct lane {
    dlock_client *client;
    struct list jobs, workers, idle;
    size_t worker_count, worker_limit;
    size_t busy; /* Workers that are in a job. */
    bool closing;
};

void lane_init(struct lane *lane, dlock_client *client, size_t worker_limit);

/* Makes sure that the lane has a thread, so that a later job cannot fail to run. */
int lane_prepare(struct lane *lane, dlock_error *error);

void lane_post(struct lane *lane, struct job *job);

/* Waits, outside the turn, for the jobs that were posted, unless it is called from one. */
void lane_close(struct lane *lane);

#endif
