/* Finding the next page of locks, with bounded work. */
#include "backends/zookeeper/survey.h"

#include <stdlib.h>
#include <string.h>

enum {
    PAGE_LOCKS = 256,
    PAGE_NAMES_PASSED = 16384,
    SPARSE = 16 /* After a bucket with fewer names, so many buckets are listed at once. */
};

static bool starts_with(struct span text, struct span prefix)
{
    return text.size >= prefix.size && memcmp(text.bytes, prefix.bytes, prefix.size) == 0;
}

/* Pages in other clients' layouts, where any node may be a lock */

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

static void plan_visits(struct zk_survey *survey, const struct zk_reply *reply)
{
    static const struct terms plain;
    const struct zk_layout *layout = &survey->job->zk->layout;
    const char *prefix = survey->job->query->name;
    const char *parent = reply->path[1] ? reply->path : "";
    zk_sort_children(reply->children);
    for (int32_t i = reply->children->count; i-- > 0;) {
        char path[ZK_PATH_SIZE];
        struct zk_seat seat;
        const char *child = reply->children->data[i];
        const char *name = zk_path(path, "%s/%s", parent, child) + strlen(layout->root);
        if ((starts_with(span_of(name), span_of(prefix)) || zk_path_within(prefix, name)) &&
            (comes_after(path, survey->last) || zk_path_within(survey->last, path)) &&
            strlen(name) <= NAME_SIZE_MAX && !zk_seat_read(&seat, layout, child) &&
            zk_layout_check(layout, name, &plain, NULL) == DLOCK_OK)
            zk_look_new(survey, survey->unvisited.next, path);
    }
}

static void visit_next(struct zk_job *job)
{
    struct zk_survey *survey = job->state;
    if (list_empty(&survey->unvisited))
        return;
    if (survey->look_count >= PAGE_LOCKS) {
        const char *last = container_of(survey->looks.prev, struct zk_look, in_survey)->path;
        if (comes_after(last, survey->last)) {
            query_set_cursor(job->query, span_of(last + strlen(job->zk->layout.root)));
            return;
        }
    }
    struct list *node = list_pop(&survey->unvisited);
    list_append(&survey->looks, node);
    zk_look_take(container_of(node, struct zk_look, in_survey));
    job->next = visit_next;
}

bool zk_page_visit(struct zk_look *look, const struct zk_reply *reply)
{
    struct zk_survey *survey = look->survey;
    char name[ZK_PATH_SIZE];
    plan_visits(survey, reply);
    return comes_after(look->path, survey->last) &&
           starts_with(zk_lock_name(survey->job->zk, look->path, name),
                       span_of(survey->job->query->name));
}

/* Pages in dlock's layout: bucket by bucket, each in the order of its nodes' names */

static void on_bucket(void *subject, const struct zk_reply *reply)
{
    struct zk_survey *survey = subject;
    struct zk_job *job = survey->job;
    int32_t count = zk_look_found(job, reply) ? reply->children->count : 0;
    if (survey->full)
        return;
    if (count)
        zk_sort_children(reply->children);
    for (int32_t i = 0; i < count; i++) {
        char path[ZK_PATH_SIZE];
        char name[ZK_PATH_SIZE];
        const char *child = reply->children->data[i];
        zk_path(path, "%s/%s", reply->path, child);
        struct span lock = zk_lock_name(job->zk, path, name);
        if (strcmp(child, survey->last) <= 0 || !starts_with(lock, span_of(job->query->name)))
            continue;
        zk_look_at(survey, path);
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
    struct zk_survey *survey = job->state;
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

void zk_page_start(struct zk_job *job, struct zk_survey *survey)
{
    const struct zk_layout *layout = &job->zk->layout;
    const char *cursor = job->query->cursor;
    if (layout->kind != LAYOUT_OWN && (!*cursor || *cursor == '/')) {
        const char *root = *layout->root ? layout->root : "/";
        zk_path(survey->last, "%s%s", *cursor ? layout->root : root, cursor);
        zk_look_new(survey, &survey->unvisited, root);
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
