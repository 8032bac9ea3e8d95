/* Breaking a hold: marking its node, and telling its owner. */
#include "backends/zookeeper/survey.h"

#include <stdlib.h>

struct mark {
    struct zk_look *look;
    char path[ZK_PATH_SIZE];
};

static void on_marked(void *subject, const struct zk_reply *reply)
{
    struct mark *mark = subject;
    struct zk_job *job = mark->look->survey->job;
    if (reply->code != ZBADVERSION) {
        if (zk_look_found(job, reply))
            job->query->broken++;
    } else if (zk_job_answered(job, reply)) {
        zk_job_called(
            job, zk_get(zk_main_link(job->zk), mark->path, false, zk_break_holder, mark->look));
    }
    free(mark);
}

/* The mark goes with a post to the owner's mailbox, so that holders need no watch of their own. */
void zk_break_holder(void *subject, const struct zk_reply *reply)
{
    struct zk_look *look = subject;
    struct zk_job *job = look->survey->job;
    struct zk_record record;
    if (!zk_look_found(job, reply))
        return;
    if (!zk_record_read(&record, reply->data)) {
        look->survey->foreign_holder = true;
        return;
    }
    if (job->query->number && job->query->number != zk_record_number(&record, reply->stat))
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

void zk_break_end(struct zk_job *job)
{
    const struct zk_survey *survey = job->state;
    if (survey->foreign_holder && !job->query->broken && !job->query->number)
        error_set(
            &job->failure, DLOCK_UNSUPPORTED,
            "another client holds this lock, and would not hear of a break: stop that client");
}
