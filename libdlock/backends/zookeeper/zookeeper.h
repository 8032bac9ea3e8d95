/* Locks as ZooKeeper's ephemeral nodes, in dlock's own layout, Curator's or kazoo's. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_ZOOKEEPER_H
#define DLOCK_BACKENDS_ZOOKEEPER_ZOOKEEPER_H

#include "backends/registry.h"

backend_open_fn zk_open;

#endif
