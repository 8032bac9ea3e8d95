/* Which back end serves an address. */
#ifndef DLOCK_BACKENDS_REGISTRY_H
#define DLOCK_BACKENDS_REGISTRY_H

#include "backends/address.h"
#include "core/backend.h"

/* Called within a turn. It does not wait for a server, and connects from a deferred task. `address`
 * outlives the back end. */
typedef int backend_open_fn(struct backend **backend, struct io *io, const struct address *address,
                            dlock_error *error);

backend_open_fn backend_open;

#endif
