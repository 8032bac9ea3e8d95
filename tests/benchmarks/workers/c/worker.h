/* What the C worker's loop and its lock libraries share. */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

#include <stdint.h>

enum { MAX_WIDTH = 8, NAME_SIZE = 512 };

struct run {
    const char *kind, *prefix;
    int64_t names, skew, width, write_every, permits, cycles, hold_us, retry_ms, end;
    bool keep, unconfirmed;
};

/* One cycle of one caller. */
struct turn {
    const struct run *run;
    const char *names[MAX_WIDTH];
    bool shared;
    int64_t id;    /* No other turn of the run has it. */
    void *client;  /* From `open`. */
    int seat;      /* The caller's place among those of its process. */
    void *granted; /* The library's own. */
};

/* Each call succeeds or ends the process. */
struct library {
    const char *name;
    void *(*open)(const char *target, int callers);
    void (*acquire)(struct turn *turn);
    void (*release)(struct turn *turn);
    void (*close)(void *client);
};

const struct library *library_named(const char *name);

/* Zeroed. */
void *allocate(int64_t count, int64_t size);

#endif
