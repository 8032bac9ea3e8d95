/* local://: locks in this engine's memory, for one host and for tests. */
#ifndef DLOCK_BACKENDS_LOCAL_LOCAL_H
#define DLOCK_BACKENDS_LOCAL_LOCAL_H

#include "backends/registry.h"

backend_open_fn local_open;

#endif
