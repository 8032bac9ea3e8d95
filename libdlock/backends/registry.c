#include "backends/registry.h"

#include "backends/local/local.h"
#include "backends/redis_keys/redis_keys.h"
#include "backends/redis_pair/redis_pair.h"
#include "backends/redis_table/redis_table.h"
#include "backends/zookeeper/zookeeper.h"

static const struct {
    enum scheme scheme;
    enum layout layout;
    backend_open_fn *open;
} backends[] = {
    {SCHEME_LOCAL, LAYOUT_OWN, local_open},
    {SCHEME_REDIS, LAYOUT_OWN, redis_table_open},
    {SCHEME_SENTINEL, LAYOUT_OWN, redis_table_open},
    {SCHEME_REDIS, LAYOUT_PLAIN, redis_keys_open},
    {SCHEME_REDIS, LAYOUT_REDISSON, redis_keys_open},
    {SCHEME_REDIS, LAYOUT_TABLE_PLAIN, redis_pair_open},
    {SCHEME_REDIS, LAYOUT_TABLE_REDISSON, redis_pair_open},
    {SCHEME_SENTINEL, LAYOUT_PLAIN, redis_keys_open},
    {SCHEME_SENTINEL, LAYOUT_REDISSON, redis_keys_open},
    {SCHEME_SENTINEL, LAYOUT_TABLE_PLAIN, redis_pair_open},
    {SCHEME_SENTINEL, LAYOUT_TABLE_REDISSON, redis_pair_open},
    {SCHEME_REDLOCK, LAYOUT_OWN, redis_keys_open},
    {SCHEME_ZK, LAYOUT_OWN, zk_open},
    {SCHEME_ZK, LAYOUT_CURATOR, zk_open},
    {SCHEME_ZK, LAYOUT_KAZOO, zk_open},
};

int backend_open(struct backend **backend, struct io *io, const struct address *address,
                 dlock_error *error)
{
    for (size_t i = 0; i < sizeof backends / sizeof backends[0]; i++)
        if (backends[i].scheme == address->scheme && backends[i].layout == address->layout)
            return backends[i].open(backend, io, address, error);
    return error_set(error, DLOCK_UNSUPPORTED, "%s is not the address of a back end",
                     address->display);
}
