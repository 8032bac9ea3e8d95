/* Reading locks' nodes into a report. */
#include "backends/zookeeper/survey.h"

#include <stdlib.h>
#include <string.h>

/* After so many reads, a page shows only the first entry of each lock. */
enum { PAGE_READS = 4096 };

static void free_survey(void *state)
{
    struct zk_survey *survey = state;
    list_splice(&survey->looks, &survey->unvisited);
    for (struct list *node; (node = list_pop(&survey->looks));) {
        struct zk_look *look = container_of(node, struct zk_look, in_survey);
        free(look->roster);
        free(look);
    }
    free(survey);
}

struct zk_look *zk_look_new(struct zk_survey *survey, struct list *list, const char *path)
{
    size_t size = strlen(path) + 1;
    struct zk_look *look = calloc(1, sizeof *look + size);
    if (!look) {
        error_no_memory(&survey->job->failure);
        return NULL;
    }
    look->survey = survey;
    memcpy(look->path, path, size);
    list_append(list, &look->in_survey);
    return look;
}

bool zk_look_found(struct zk_job *job, const struct zk_reply *reply)
{
    if (!zk_job_answered(job, reply))
        return false;
    if (reply->code && reply->code != ZNONODE && job->query->kind != QUERY_LIST)
        zk_explain(&job->failure, reply->code, reply->path);
    return reply->code == ZOK;
}

struct span zk_lock_name(const struct zk *zk, const char *path, char name[ZK_PATH_SIZE])
{
    if (zk->layout.kind != LAYOUT_OWN)
        return span_of(path + strlen(zk->layout.root));
    return (struct span){name, zk_unescape(name, NAME_SIZE_MAX, span_of(strrchr(path, '/') + 1))};
}

/* A lock's reads are sent together and answered in order, so its entries follow it in the report.
 */
static void on_entry(void *subject, const struct zk_reply *reply)
{
    struct zk_look *look = subject;
    struct zk_job *job = look->survey->job;
    if (!zk_look_found(job, reply))
        return;
    struct zk *zk = job->zk;
    char name[ZK_PATH_SIZE];
    if (!look->added)
        query_add_lock(job->query, zk_lock_name(zk, look->path, name), look->holders,
                       look->roster->count - look->holders);
    look->added = true;

    const struct zk_contender *contender = zk_roster_find(look->roster, &zk->layout, reply->path);
    if (!contender)
        return;
    struct zk_record record;
    bool ours = zk_record_read(&record, reply->data);
    bool granted = contender < look->roster->contenders + look->holders;
    uint64_t since_ms = zk_record_since_ms(&record, reply->stat);
    query_add_entry(job->query,
                    &(struct sighting){
                        .info = {record.info, record.info_size},
                        .number = ours && granted ? zk_record_number(&record, reply->stat) : 0,
                        .age_ms = time_until(io_wall_us(zk->io) / MILLISECOND, since_ms),
                        .permits = contender->seat.permits,
                        .granted = granted,
                        .shared = contender->seat.shared,
                        .revoked = record.revoked[0] != '\0',
                    });
}

static void on_look(void *subject, const struct zk_reply *reply);

void zk_look_take(struct zk_look *look)
{
    struct zk_job *job = look->survey->job;
    look->survey->look_count++;
    zk_job_called(job, zk_list(zk_main_link(job->zk), look->path, false, on_look, look));
}

void zk_look_at(struct zk_survey *survey, const char *path)
{
    struct zk_look *look = zk_look_new(survey, &survey->looks, path);
    if (look)
        zk_look_take(look);
}

static void on_look(void *subject, const struct zk_reply *reply)
{
    struct zk_look *look = subject;
    struct zk_survey *survey = look->survey;
    struct zk_job *job = survey->job;
    struct zk *zk = job->zk;
    char path[ZK_PATH_SIZE];
    if (!zk_look_found(job, reply))
        return;
    enum query_kind kind = job->query->kind;
    if (kind == QUERY_LIST && zk->layout.kind != LAYOUT_OWN && !zk_page_visit(look, reply))
        return;
    look->roster = zk_roster_read(&zk->layout, reply->children);
    if (!look->roster) {
        error_no_memory(&job->failure);
        return;
    }
    look->holders = zk_roster_holders(look->roster);
    size_t end = look->holders + (kind == QUERY_REVOKE ? 0 : LISTED_WAITERS_MAX);
    for (size_t i = 0; i < earlier(end, look->roster->count); i++) {
        bool left_out = (i >= LISTED_HOLDERS_MAX && i < look->holders) ||
                        (i > 0 && survey->reads >= PAGE_READS);
        if (left_out && kind != QUERY_REVOKE)
            continue;
        survey->reads++;
        zk_path(path, "%s/%s", look->path, look->roster->contenders[i].name);
        zk_job_called(job, zk_get(zk_main_link(zk), path, false,
                                  kind == QUERY_REVOKE ? zk_break_holder : on_entry, look));
    }
}

void zk_inspect(struct zk_job *job)
{
    static const struct terms plain;
    struct query *query = job->query;
    struct zk_survey *survey = calloc(1, sizeof *survey);
    char path[ZK_PATH_SIZE];
    if (!survey) {
        error_no_memory(&job->failure);
        return;
    }
    survey->job = job;
    list_init(&survey->looks);
    list_init(&survey->unvisited);
    job->state = survey;
    job->free_state = free_survey;
    zk_sync(zk_main_link(job->zk));
    if (query->kind == QUERY_LIST) {
        zk_page_start(job, survey);
    } else if (zk_layout_check(&job->zk->layout, query->name, &plain, &job->failure) == DLOCK_OK) {
        zk_look_at(survey, zk_lock_path(path, &job->zk->layout, query->name));
        job->next = query->kind == QUERY_REVOKE ? zk_break_end : NULL;
    }
}
