/* libzookeeper's header, whose `struct buffer` would clash with the core's. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_LIBRARY_H
#define DLOCK_BACKENDS_ZOOKEEPER_LIBRARY_H

#define buffer zookeeper_buffer
#include <zookeeper/zookeeper.h>
#undef buffer

#endif
