/* What `dlock doctor` says of a ZooKeeper that is within reach. */
#include "backends/zookeeper/internal.h"

#include <inttypes.h>
#include <string.h>

static void judge_timeout(struct zk_job *job)
{
    uint64_t lease_ms = job->zk->backend.lease_us / MILLISECOND;
    uint64_t timeout_ms = job->zk->sessions[0]->contact.timeout_us / MILLISECOND;
    uint64_t asked_ms = lease_ms * 4 / 3;
    const char *remedy = NULL;
    const char *effect = "as asked";
    if (timeout_ms > asked_ms + 2) {
        effect = "more than asked, so a crashed host's locks stay taken that long";
        remedy = "lower minSessionTimeout (by default twice tickTime), or lengthen lease=";
    } else if (timeout_ms < asked_ms) {
        effect = "less than asked, so holds are lost after a shorter outage";
        remedy = "raise maxSessionTimeout to 4/3 of the lease, or shorten lease=";
    }
    query_add_finding(job->query, remedy ? DLOCK_FINDING_WARNING : DLOCK_FINDING_OK, remedy,
                      "the session time-out is %" PRIu64 " ms for a lease of %" PRIu64 " ms: %s",
                      timeout_ms, lease_ms, effect);
}

static void on_acl(void *subject, const struct zk_reply *reply)
{
    struct zk_job *job = subject;
    if (!zk_job_answered(job, reply) || reply->code)
        return;
    bool open = false;
    for (int32_t i = 0; i < reply->acl->count; i++)
        open |= strcmp(reply->acl->data[i].id.scheme, "world") == 0 &&
                (reply->acl->data[i].perms & ~ZOO_PERM_READ);
    const char *home = job->zk->layout.home;
    if (open)
        query_add_finding(job->query, DLOCK_FINDING_WARNING,
                          "give every host the same user:password in its URL, and a namespace that "
                          "was never used without one",
                          "anyone who can reach ZooKeeper may change the nodes under %s", home);
    else
        query_add_finding(job->query, DLOCK_FINDING_OK, NULL, "an ACL protects the nodes under %s",
                          home);
}

static void on_config(void *subject, const struct zk_reply *reply)
{
    struct zk_job *job = subject;
    if (!zk_job_answered(job, reply) || reply->code)
        return;
    size_t voters = 0;
    const char *end = reply->data.bytes + reply->data.size;
    for (const char *at = reply->data.bytes;
         (at = memmem(at, end - at, ":participant", strlen(":participant"))); at++)
        voters++;
    if (voters >= 3)
        query_add_finding(job->query, DLOCK_FINDING_OK, NULL, "the ensemble has %zu voting servers",
                          voters);
    else
        query_add_finding(job->query, DLOCK_FINDING_WARNING, "run three or five servers",
                          "no lock is granted or renewed while one ZooKeeper server is down");
}

static void state_promises(struct zk_job *job)
{
    query_add_finding(job->query, DLOCK_FINDING_OK, NULL,
                      "P1 exclusion, P2 fencing, P3 notice and P4 progress hold%s",
                      job->zk->layout.kind == LAYOUT_OWN
                          ? ""
                          : "; other clients' holds have no token and no notice");
    if (job->zk->layout.kind == LAYOUT_KAZOO)
        query_add_finding(job->query, DLOCK_FINDING_WARNING,
                          "leave out layout= once no kazoo client is left",
                          "P5 no litter does not hold: each name's node stays, as kazoo needs");
    else
        query_add_finding(job->query, DLOCK_FINDING_OK, NULL, "P5 no litter holds");
}

static void on_probe(void *subject, const struct zk_reply *reply)
{
    struct zk_job *job = subject;
    if (zk_job_answered(job, reply) && reply->code)
        zk_explain(&job->failure, reply->code, job->zk->layout.home);
}

/* Tries the rights that a lock needs, in one step that leaves nothing. */
static void probe_rights(struct zk_job *job)
{
    char path[ZK_PATH_SIZE];
    struct zk_multi multi = {0};
    zk_path(path, "%s/names/00/.probe", job->zk->layout.home);
    zk_multi_create(&multi, path, span_of(""), ZOO_EPHEMERAL);
    zk_multi_set(&multi, path, span_of(""), -1);
    zk_multi_delete(&multi, path, -1);
    zk_job_called(job, zk_multi_send(zk_main_link(job->zk), &multi, on_probe, job));
}

void zk_diagnose(struct zk_job *job)
{
    struct zk *zk = job->zk;
    char path[ZK_PATH_SIZE];
    query_add_finding(job->query, DLOCK_FINDING_OK, NULL,
                      "%s commits writes, and stores the format " ZK_FORMAT
                      "; sessions in use: %zu",
                      zk->address->display, zk->session_count);
    judge_timeout(job);
    probe_rights(job);
    zk_job_called(
        job, zk_get_acl(zk_main_link(zk), zk_path(path, "%s/names", zk->layout.home), on_acl, job));
    zk_job_called(job, zk_get(zk_main_link(zk), "/zookeeper/config", false, on_config, job));
    job->next = state_promises;
}
