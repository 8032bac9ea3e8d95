/* Findings on one server that matter to every layout. */
#ifndef DLOCK_BACKENDS_REDIS_DIAGNOSE_H
#define DLOCK_BACKENDS_REDIS_DIAGNOSE_H

#include "backends/redis/conn.h"
#include "core/query.h"

/* Judges the server's version, eviction policy and free memory by its reply to a bare INFO, which
 * may be an error. `keys_expire` says whether the layout's keys have a TTL. Returns whether the
 * server may evict them. */
bool redis_diagnose_server(struct query *query, const char *server, const redisReply *info,
                           bool keys_expire);

#endif
