/* The programs on the applications' hosts: agents, their clients, and clients with an engine of
 * their own. One that ends is followed by another. */
#ifndef SIMULATION_FLEET_H
#define SIMULATION_FLEET_H

#include "process.h"

enum program_kind { AGENT = 1, CLIENT = 2, ANY_PROGRAM = AGENT | CLIENT };

/* Callers begin their work at `start_at`. */
void fleet_begin(uint64_t start_at);

/* Kills every program. */
void fleet_end(void);

bool fleet_busy(void);
void fleet_start_probe(void);
void fleet_start_sweeper(void);

/* A program of the kind that is running and not paused, or NULL. */
struct io *fleet_pick(enum program_kind kind);

void fleet_crash(struct io *io, uint64_t downtime);
void fleet_stop(struct io *io, uint64_t downtime);

/* Another agent takes its socket and its clients, and it runs on for `overlap`. */
void fleet_supersede(struct io *agent, uint64_t overlap);

void fleet_crash_host(unsigned host, uint64_t downtime);
void fleet_pause_host(unsigned host, uint64_t until);

/* These return false if there is no connection to do it on. */
bool fleet_drop_client(struct io *agent);
bool fleet_break(struct io *client);

#endif
