/* Looking at locks, one or a page of them, and breaking them. */
#include "backends/zookeeper/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGE_LOCKS = 256,
    PAGE_NAMES_PASSED = 16384,
    PAGE_READS = 4096, /* After so many, a page shows only the first entry of each lock. */
    SPARSE = 16        /* After a bucket with fewer names, so many buckets are listed at once. */
};

struct survey {
    struct zk_job *job;
    struct list looks;
    size_t look_count, reads, passed;
    bool foreign_holder;

    /* A page goes on after `last`: a name's node in `bucket`, or in other layouts a path. */
    char last[ZK_PATH_SIZE];
    unsigned bucket, window;
    bool full;
    struct list unvisited; /* Other layouts: looks still to take, depth first. */
};

/* One lock that is being looked at. */
struct look {
    struct list in_survey;
    struct survey *survey;
    struct zk_roster *roster;
    size_t holders;
    bool added;
    char path[];
};

static void free_survey(void *state)
{
    struct survey *survey = state;
    list_splice(&survey->looks, &survey->unvisited);
    for (struct list *node; (node = list_pop(&survey->looks));) {
        struct look *look = container_of(node, struct look, in_survey);
        free(look->roster);
        free(look);
    }
    free(survey);
}

static struct look *new_look(struct survey *survey, struct list *list, const char *path)
{
    size_t size = strlen(path) + 1;
    struct look *look = calloc(1, sizeof *look + size);
    if (!look) {
        error_no_memory(&survey->job->failure);
        return NULL;
    }
    look->survey = survey;
    memcpy(look->path, path, size);
    list_append(list, &look->in_survey);
    return look;
}

/* Whether the node was there to read. A page passes over what it may not read. */
static bool found(struct zk_job *job, const struct zk_reply *reply)
{
    if (!zk_job_answered(job, reply))
        return false;
    if (reply->code && reply->code != ZNONODE && job->query->kind != QUERY_LIST)
        zk_explain(&job->failure, reply->code, reply->path);
    return reply->code == ZOK;
}

static struct span name_of(const struct zk *zk, const char *path, char name[ZK_PATH_SIZE])
{
    if (zk->layout.kind != LAYOUT_OWN)
        return span_of(path + strlen(zk->layout.root));
    return (struct span){name, zk_unescape(name, NAME_SIZE_MAX, span_of(strrchr(path, '/') + 1))};
}

static bool starts_with(struct span text, struct span prefix)
{
    return text.size >= prefix.size && memcmp(text.bytes, prefix.bytes, prefix.size) == 0;
}

static uint64_t number_of(const struct zk_record *record, const struct Stat *stat)
{
    return record->number ? record->number : (uint64_t)stat->czxid;
}

/* A lock's reads are sent together and answered in order, so its entries follow it in the report.
 */
static void on_entry(void *subject, const struct zk_reply *reply)
{
    struct look *look = subject;
    struct zk_job *job = look->survey->job;
    if (!found(job, reply))
        return;
    struct zk *zk = job->zk;
    char name[ZK_PATH_SIZE];
    if (!look->added)
        query_add_lock(job->query, name_of(zk, look->path, name), look->holders,
                       look->roster->count - look->holders);
    look->added = true;

    const struct zk_contender *contender = zk_roster_find(look->roster, &zk->layout, reply->path);
    if (!contender)
        return;
    struct zk_record record;
    bool ours = zk_record_read(&record, reply->data);
    bool granted = contender < look->roster->contenders + look->holders;
    uint64_t since_ms = record.since_ms ? record.since_ms : (uint64_t)reply->stat->ctime;
    query_add_entry(job->query,
                    &(struct sighting){
                        .info = {record.info, record.info_size},
                        .number = ours && granted ? number_of(&record, reply->stat) : 0,
                        .age_ms = time_until(io_wall_us(zk->io) / MILLISECOND, since_ms),
                        .permits = contender->seat.permits,
                        .granted = granted,
                        .shared = contender->seat.shared,
                        .revoked = record.revoked[0] != '\0',
                    });
}

static void on_look(void *subject, const struct zk_reply *reply);

static void take_look(struct look *look)
{
    struct zk_job *job = look->survey->job;
    look->survey->look_count++;
    zk_job_called(job, zk_list(zk_main_link(job->zk), look->path, false, on_look, look));
}

static void look_at(struct survey *survey, const char *path)
{
    struct look *look = new_look(survey, &survey->looks, path);
    if (look)
        take_look(look);
}

/* Breaking */

static void on_holder(void *subject, const struct zk_reply *reply);

struct mark {
    struct look *look;
    char path[ZK_PATH_SIZE];
};

static void on_marked(void *subject, const struct zk_reply *reply)
{
    struct mark *mark = subject;
    struct zk_job *job = mark->look->survey->job;
    if (reply->code != ZBADVERSION) {
        if (found(job, reply))
            job->query->broken++;
    } else if (zk_job_answered(job, reply)) {
        zk_job_called(job, zk_get(zk_main_link(job->zk), mark->path, false, on_holder, mark->look));
    }
    free(mark);
}

/* The mark goes with a post to the owner's mailbox, so that holders need no watch of their own. */
static void on_holder(void *subject, const struct zk_reply *reply)
{
    struct look *look = subject;
    struct zk_job *job = look->survey->job;
    struct zk_record record;
    if (!found(job, reply))
        return;
    if (!zk_record_read(&record, reply->data)) {
        look->survey->foreign_holder = true;
        return;
    }
    if (job->query->number && job->query->number != number_of(&record, reply->stat))
        return;
    struct mark *mark = malloc(sizeof *mark);
    if (!mark) {
        error_no_memory(&job->failure);
        return;
    }
    const char *reason = job->query->reason;
    char text[ZK_RECORD_SIZE];
    char mailbox[ZK_PATH_SIZE];
    struct zk_multi multi = {0};
    mark->look = look;
    text_copy_valid(record.revoked, sizeof record.revoked,
                    span_of(reason && *reason ? reason : "it was broken"));
    zk_multi_set(&multi, zk_path(mark->path, "%s", reply->path), zk_record_write(&record, text),
                 reply->stat->version);
    zk_multi_set(&multi, zk_mailbox_path(mailbox, job->zk, reply->stat->ephemeralOwner),
                 span_of(look->path), -1);
    void **call = zk_multi_send(zk_main_link(job->zk), &multi, on_marked, mark);
    if (!call)
        free(mark);
    zk_job_called(job, call);
}

static void end_break(struct zk_job *job)
{
    const struct survey *survey = job->state;
    if (survey->foreign_holder && !job->query->broken && !job->query->number)
        error_set(
            &job->failure, DLOCK_UNSUPPORTED,
            "another client holds this lock, and would not hear of a break: stop that client");
}

/* Pages in other clients' layouts, where any node may be a lock */

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Whether depth-first order, in which a node's descendants directly follow it, has `a` after `b`.
 */
static bool comes_after(const char *a, const char *b)
{
    for (; *a && *a == *b; a++, b++)
        ;
    if (!*a || !*b)
        return *a != '\0';
    return *b == '/' || (*a != '/' && (unsigned char)*a > (unsigned char)*b);
}

static bool leads_to(const char *path, const char *target)
{
    size_t size = strlen(path);
    return strncmp(path, target, size) == 0 && (target[size] == '/' || target[size] == '\0');
}

static void plan_visits(struct survey *survey, const struct zk_reply *reply)
{
    static const struct terms plain;
    const struct zk_layout *layout = &survey->job->zk->layout;
    const char *prefix = survey->job->query->name;
    const char *parent = reply->path[1] ? reply->path : "";
    if (reply->children->count)
        qsort(reply->children->data, reply->children->count, sizeof(char *), by_name);
    for (int32_t i = reply->children->count; i-- > 0;) {
        char path[ZK_PATH_SIZE];
        struct zk_seat seat;
        const char *child = reply->children->data[i];
        const char *name = zk_path(path, "%s/%s", parent, child) + strlen(layout->root);
        if ((starts_with(span_of(name), span_of(prefix)) || leads_to(name, prefix)) &&
            (comes_after(path, survey->last) || leads_to(path, survey->last)) &&
            strlen(name) <= NAME_SIZE_MAX && !zk_seat_read(&seat, layout, child) &&
            zk_layout_check(layout, name, &plain, NULL) == DLOCK_OK)
            new_look(survey, survey->unvisited.next, path);
    }
}

static void visit_next(struct zk_job *job)
{
    struct survey *survey = job->state;
    if (list_empty(&survey->unvisited))
        return;
    if (survey->look_count >= PAGE_LOCKS) {
        const char *last = container_of(survey->looks.prev, struct look, in_survey)->path;
        if (comes_after(last, survey->last)) {
            query_set_cursor(job->query, span_of(last + strlen(job->zk->layout.root)));
            return;
        }
    }
    struct list *node = list_pop(&survey->unvisited);
    list_append(&survey->looks, node);
    take_look(container_of(node, struct look, in_survey));
    job->next = visit_next;
}

static void on_look(void *subject, const struct zk_reply *reply)
{
    struct look *look = subject;
    struct survey *survey = look->survey;
    struct zk_job *job = survey->job;
    struct zk *zk = job->zk;
    char path[ZK_PATH_SIZE];
    if (!found(job, reply))
        return;
    enum query_kind kind = job->query->kind;
    if (kind == QUERY_LIST && zk->layout.kind != LAYOUT_OWN) {
        plan_visits(survey, reply);
        if (!comes_after(look->path, survey->last) ||
            !starts_with(name_of(zk, look->path, path), span_of(job->query->name)))
            return;
    }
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
                                  kind == QUERY_REVOKE ? on_holder : on_entry, look));
    }
}

/* Pages in dlock's layout: bucket by bucket, each in the order of its nodes' names */

static void on_bucket(void *subject, const struct zk_reply *reply)
{
    struct survey *survey = subject;
    struct zk_job *job = survey->job;
    int32_t count = found(job, reply) ? reply->children->count : 0;
    if (survey->full)
        return;
    if (count)
        qsort(reply->children->data, count, sizeof(char *), by_name);
    for (int32_t i = 0; i < count; i++) {
        char path[ZK_PATH_SIZE];
        char name[ZK_PATH_SIZE];
        const char *child = reply->children->data[i];
        zk_path(path, "%s/%s", reply->path, child);
        struct span lock = name_of(job->zk, path, name);
        if (strcmp(child, survey->last) <= 0 || !starts_with(lock, span_of(job->query->name)))
            continue;
        look_at(survey, path);
        if (survey->look_count == PAGE_LOCKS) {
            survey->full = true;
            zk_path(path, "%02x/%.*s", survey->bucket, (int)lock.size, lock.bytes);
            query_set_cursor(job->query, span_of(path));
            return;
        }
    }
    survey->bucket++;
    survey->last[0] = '\0';
    survey->window = count < SPARSE ? SPARSE : 1;
    survey->passed += count;
}

static void list_buckets(struct zk_job *job)
{
    struct survey *survey = job->state;
    char path[ZK_PATH_SIZE];
    if (survey->full || survey->bucket == ZK_BUCKETS)
        return;
    if (survey->passed >= PAGE_NAMES_PASSED) {
        query_set_cursor(job->query, span_of(zk_path(path, "%02x/", survey->bucket)));
        return;
    }
    for (unsigned i = survey->bucket; i < earlier(survey->bucket + survey->window, ZK_BUCKETS); i++)
        zk_job_called(job, zk_list(zk_main_link(job->zk), zk_bucket_path(path, &job->zk->layout, i),
                                   false, on_bucket, survey));
    job->next = list_buckets;
}

static void start_page(struct zk_job *job, struct survey *survey)
{
    const struct zk_layout *layout = &job->zk->layout;
    const char *cursor = job->query->cursor;
    if (layout->kind != LAYOUT_OWN && (!*cursor || *cursor == '/')) {
        const char *root = *layout->root ? layout->root : "/";
        zk_path(survey->last, "%s%s", *cursor ? layout->root : root, cursor);
        new_look(survey, &survey->unvisited, root);
        job->next = visit_next;
    } else if (!*cursor || (layout->kind == LAYOUT_OWN && strspn(cursor, "0123456789abcdef") == 2 &&
                            cursor[2] == '/')) {
        survey->bucket = strtoul(cursor, NULL, 16);
        survey->window = 1;
        if (*cursor)
            zk_escape(survey->last, (struct span){cursor + 3, strnlen(cursor + 3, NAME_SIZE_MAX)});
        job->next = list_buckets;
    } else {
        error_set(&job->failure, DLOCK_INVALID,
                  "that cursor is not from this back end: start again");
    }
}

void zk_inspect(struct zk_job *job)
{
    static const struct terms plain;
    struct query *query = job->query;
    struct survey *survey = calloc(1, sizeof *survey);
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
        start_page(job, survey);
    } else if (zk_layout_check(&job->zk->layout, query->name, &plain, &job->failure) == DLOCK_OK) {
        look_at(survey, zk_lock_path(path, &job->zk->layout, query->name));
        job->next = query->kind == QUERY_REVOKE ? end_break : NULL;
    }
}
