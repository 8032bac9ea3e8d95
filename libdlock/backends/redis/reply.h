/* Reading replies. A server may send anything, so each function takes any reply, and NULL. */
#ifndef DLOCK_BACKENDS_REDIS_REPLY_H
#define DLOCK_BACKENDS_REDIS_REPLY_H

#include "core/error.h"
#include "core/text.h"

#include <hiredis.h>
#include <stdint.h>

/* 0 and NULL unless it is an array that is long enough. */
size_t redis_count(const redisReply *reply);
const redisReply *redis_at(const redisReply *reply, size_t index);

/* The value after `name` in an array of names and values, or NULL. */
const redisReply *redis_field(const redisReply *reply, const char *name);

/* A string, status or error, which is terminated; otherwise empty. */
struct span redis_span(const redisReply *reply);
const char *redis_text(const redisReply *reply);

/* An integer or a string of digits; otherwise, or if negative, 0. */
uint64_t redis_number(const redisReply *reply);

static inline bool redis_failed(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ERROR;
}

/* Whether it is an error whose first word is `word`. */
bool redis_error_is(const redisReply *reply, const char *word);

/* The value of a line of INFO; empty if it has none. */
struct span redis_info(const redisReply *info, const char *name);

/* Turns an error reply of `server` into a cause and a remedy. The code is DLOCK_UNAVAILABLE if it
 * may pass by itself, DLOCK_DENIED for a password or a right, DLOCK_LIMIT at maxmemory, and
 * DLOCK_INVALID for a key of another type or a database that does not exist. */
int redis_explain(const redisReply *reply, const char *server, dlock_error *error);

/* Cuts `text` at the first `separator`, and returns what was before it. */
struct span span_cut(struct span *text, char separator);
bool span_is(struct span text, const char *word);

/* The digits that it begins with; 0 if there are none or too many. */
uint64_t span_number(struct span text);

#endif
