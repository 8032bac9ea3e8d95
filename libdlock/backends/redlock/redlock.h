/* What Redlock adds to the key-per-lock back end: a majority means something only if its servers
 * are independent, and none has just forgotten its keys. With a single voter, nothing here objects.
 */
#ifndef DLOCK_BACKENDS_REDLOCK_H
#define DLOCK_BACKENDS_REDLOCK_H

#include "backends/redis_keys/keys.h"

/* Whether the voter's connection may be used, and its reply to the script counted. */
int redlock_vet_connection(struct voter *voter, const struct redis_conn *conn, dlock_error *error);
int redlock_vet(struct voter *voter, const struct redis_conn *conn, const redisReply *reply,
                dlock_error *error);

/* A server that was refused as it connected, such as a replica, does not belong in the set. */
void redlock_note_unreachable(struct voter *voter, const dlock_error *why);

/* Fails if one of the servers does not belong in the set. */
int redlock_misfit(const struct keys *keys, dlock_error *error);

/* From when a key that is taken on this server counts. */
uint64_t redlock_quarantine_end(const struct voter *voter);

int redlock_obstacle(struct keys *keys, dlock_error *error);
void redlock_diagnose(struct keys *keys, struct query *query, bool evicts);

#endif
