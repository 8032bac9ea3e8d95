/* The state of a job that inspects, lists or breaks locks. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_SURVEY_H
#define DLOCK_BACKENDS_ZOOKEEPER_SURVEY_H

#include "backends/zookeeper/internal.h"

struct zk_survey {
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
struct zk_look {
    struct list in_survey;
    struct zk_survey *survey;
    struct zk_roster *roster;
    size_t holders;
    bool added;
    char path[];
};

/* inspect.c */

/* Adds one to `list`, which owns it. If memory has run out it fails the job, and returns NULL. */
struct zk_look *zk_look_new(struct zk_survey *survey, struct list *list, const char *path);
void zk_look_take(struct zk_look *look);
void zk_look_at(struct zk_survey *survey, const char *path);

/* As zk_job_answered, and whether the node was there. A page passes over what it may not read. */
bool zk_look_found(struct zk_job *job, const struct zk_reply *reply);

/* The name of the lock whose node is at `path`. */
struct span zk_lock_name(const struct zk *zk, const char *path, char name[ZK_PATH_SIZE]);

/* page.c */

void zk_page_start(struct zk_job *job, struct zk_survey *survey);

/* In other clients' layouts: plans visits to its children, and says if it belongs on the page. */
bool zk_page_visit(struct zk_look *look, const struct zk_reply *reply);

/* break.c */

/* Answers the reading of a holder's node, for a look. */
zk_answer_fn zk_break_holder;
void zk_break_end(struct zk_job *job);

#endif
