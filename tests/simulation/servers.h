/* Redis servers and sentinels. Replication is reduced to its outcome: a server that starts or is
 * promoted has the primary's present table, an older copy, or none. */
#ifndef SIMULATION_SERVERS_H
#define SIMULATION_SERVERS_H

#include "process.h"

enum inheritance { INHERIT_NOTHING, INHERIT_SNAPSHOT, INHERIT_EVERYTHING };

void servers_begin(void);
void servers_end(void);

unsigned servers_primary_machine(void);
void servers_take_snapshot(void);

/* False if the primary is down already. */
bool servers_restart(enum inheritance inheritance, uint64_t downtime);

/* Behind one address: another server, with another clock, takes the primary's place. */
bool servers_replace(enum inheritance inheritance, uint64_t downtime);

/* Promotes another server. The `stale` sentinel hears of it, and the old primary is demoted, only
 * after `duration`. False if the chosen server is down. */
bool servers_fail_over(enum inheritance inheritance, unsigned stale, uint64_t duration);

/* Promotes another server, and at once the first again. The sentinels name each in turn, the last
 * by the end of `duration`. False if either is down. */
bool servers_fail_over_and_back(enum inheritance inheritance, uint64_t duration);

/* A field of the primary's table that one idle engine does not need, or NULL. */
const char *servers_litter(void);

#endif
