/* A client's one-off questions: inspect, list, break, diagnose, and whether locks can be granted.
 */
#ifndef DLOCK_CORE_INQUIRY_H
#define DLOCK_CORE_INQUIRY_H

#include "core/query.h"
#include "core/session.h"

struct question {
    enum query_kind kind;
    const char *backend;
    struct span name; /* Or the prefix. */
    struct span text; /* The cursor, or the reason for a break. */
    uint64_t token;
};

int inquiry_start(struct session *session, uint64_t id, const struct question *question,
                  dlock_error *error);

int readiness_await(struct session *session, uint64_t id, const char *backend, int64_t wait_ms,
                    dlock_error *error);

#endif
