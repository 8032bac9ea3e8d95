/* Watching a name. However many clients watch it, the server is asked once for each change. */
#ifndef DLOCK_CORE_TOPIC_H
#define DLOCK_CORE_TOPIC_H

#include "core/session.h"

int topic_watch(struct session *session, uint64_t id, const char *backend, struct span name,
                dlock_error *error);
void topic_changed(struct route *route, const char *name);

#endif
