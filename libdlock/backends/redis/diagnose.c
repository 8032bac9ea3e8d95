#include "backends/redis/diagnose.h"

#include <string.h>

static void judge_version(struct query *query, const char *server, const redisReply *info)
{
    struct span valkey = redis_info(info, "valkey_version");
    struct span version = valkey.size ? valkey : redis_info(info, "redis_version");
    struct span rest = version;
    uint64_t major = span_number(span_cut(&rest, '.'));
    bool old = major < 6 || (major == 6 && span_number(rest) < 2);
    query_add_finding(query, old ? DLOCK_FINDING_PROBLEM : DLOCK_FINDING_OK,
                      old ? "upgrade it to Redis 6.2 or later, or to Valkey" : NULL,
                      "%s %.*s answers at %s", valkey.size ? "Valkey" : "Redis", (int)version.size,
                      version.bytes, server);
}

bool redis_diagnose_server(struct query *query, const char *server, const redisReply *info,
                           bool keys_expire)
{
    if (redis_failed(info)) {
        query_add_finding(query, DLOCK_FINDING_WARNING, "give the user the right +info",
                          "Redis at %s does not show its version or eviction policy (%.160s)",
                          server, redis_text(info));
        return false;
    }
    judge_version(query, server, info);

    uint64_t limit = span_number(redis_info(info, "maxmemory"));
    struct span policy = redis_info(info, "maxmemory_policy");
    struct span rest = policy;
    struct span victims = span_cut(&rest, '-');
    bool evicts =
        limit > 0 && (span_is(victims, "allkeys") || (keys_expire && span_is(victims, "volatile")));
    if (evicts)
        query_add_finding(query, DLOCK_FINDING_WARNING,
                          keys_expire ? "set maxmemory-policy to noeviction"
                                      : "set maxmemory-policy to noeviction or a volatile-* policy",
                          "Redis at %s may evict locks when it is full (maxmemory-policy %.*s)",
                          server, (int)policy.size, policy.bytes);
    else
        query_add_finding(query, DLOCK_FINDING_OK, NULL,
                          "Redis at %s evicts no locks (maxmemory-policy %.*s)", server,
                          (int)policy.size, policy.bytes);
    if (limit > 0 && span_is(policy, "noeviction") &&
        span_number(redis_info(info, "used_memory")) > limit / 10 * 9)
        query_add_finding(query, DLOCK_FINDING_WARNING, "free some memory, or raise maxmemory",
                          "Redis at %s is nearly full, and a full server grants no new locks",
                          server);
    return evicts;
}
