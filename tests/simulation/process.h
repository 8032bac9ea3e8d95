/* Simulated processes, and the network between them: what stands behind io/io.h here. */
#ifndef SIMULATION_PROCESS_H
#define SIMULATION_PROCESS_H

#include "io/io.h"
#include "run.h"

struct io {
    struct world world;
    char name[24];
    unsigned machine;
    uint64_t clock_origin;
    uint64_t paused_until;
    bool dead;
    struct timer wake;
    uint64_t wake_for; /* On its own clock. */
    struct list conns;
    /* Called within a turn for each new connection, while it listens. */
    void (*accept)(struct io *io, struct io_conn *conn);
};

struct machine {
    int64_t drift_ppm;
    struct io *listener;
    uint64_t cut_until[MACHINES]; /* For what it sends to each other machine. */
    uint64_t slow_until, slowness;
};

extern struct machine machines[MACHINES];

void process_init(struct io *io, unsigned machine, const char *kind, unsigned number);

/* From here on it takes no turn and sends nothing. Its peers are told unless it `vanishes`. */
void process_kill(struct io *io, bool vanishes);

uint64_t process_clock(const struct io *io);

/* When its clock shows `reading`. */
uint64_t process_true_time(const struct io *io, uint64_t reading);

void network_begin(void);
void network_accept(struct io_conn *conn, const struct io_handler *handler, void *context);
void network_hang_up(struct io *io, bool silently);

/* One end of any open connection between machines, or NULL. */
struct io_conn *network_pick(void);
const char *network_describe(const struct io_conn *conn);

/* These three affect what arrives at this end. A stall delivers late, even after the sender has
 * given up. */
void network_stall(struct io_conn *conn, uint64_t until);
void network_silence(struct io_conn *conn, bool both_ways);
void network_reset(struct io_conn *conn, bool both_ways);

#endif
