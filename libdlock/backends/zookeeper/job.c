/* Running a query: waiting for the session, counting its calls, and answering it once, in time. */
#include "backends/zookeeper/internal.h"

#include <stdlib.h>

#define CONNECT_WAIT (3 * SECOND)

static void answer(struct zk_job *job)
{
    struct query *query = job->query;
    job->query = NULL;
    timer_stop(zk_agenda(job->zk), &job->limit);
    if (query && query->kind == QUERY_DIAGNOSE && job->failure.code) {
        query_add_finding(query, DLOCK_FINDING_PROBLEM, NULL, "no lock can be granted: %s",
                          job->failure.message);
        query_finish(query, NULL);
    } else if (query) {
        query_finish(query, job->failure.code ? &job->failure : NULL);
    }
}

static void free_job(struct zk_job *job)
{
    task_cancel(&job->settle);
    list_remove(&job->in_jobs);
    if (job->state)
        job->free_state(job->state);
    free(job);
}

static void on_limit(struct timer *timer);

static void settle(struct task *task)
{
    struct zk_job *job = container_of(task, struct zk_job, settle);
    struct zk_session *session = job->zk->sessions[0];
    struct agenda *agenda = zk_agenda(job->zk);
    if (!job->failure.code && !zk_session_ready(session) && (job->next || !job->started)) {
        if (!job->started && !session->refused)
            return;
        error_copy(&job->failure, &session->trouble);
    }
    if (!job->started)
        timer_start(agenda, &job->limit, job->answer_by, on_limit);
    job->started = true;
    while (!job->failure.code && job->next && job->calls == 0) {
        void (*next)(struct zk_job *) = job->next;
        job->next = NULL;
        next(job);
    }
    if (job->failure.code || job->calls == 0)
        answer(job);
    if (job->calls == 0)
        free_job(job);
}

static void wake(struct zk_job *job)
{
    task_defer(zk_agenda(job->zk), &job->settle, settle);
}

static void on_limit(struct timer *timer)
{
    struct zk_job *job = container_of(timer, struct zk_job, limit);
    if (job->started)
        error_set(&job->failure, DLOCK_UNAVAILABLE, "ZooKeeper did not answer in time: try again");
    else
        error_copy(&job->failure, &job->zk->sessions[0]->trouble);
    wake(job);
}

void zk_job_open(struct zk *zk, struct query *query)
{
    struct agenda *agenda = zk_agenda(zk);
    struct zk_job *job = calloc(1, sizeof *job);
    if (!job) {
        shortage_add_query(&zk->shortage, query);
        return;
    }
    job->zk = zk;
    job->query = query;
    job->next = query->kind == QUERY_DIAGNOSE ? zk_diagnose : zk_inspect;
    job->answer_by = agenda->now + zk->backend.lease_us;
    list_append(&zk->jobs, &job->in_jobs);
    timer_start(agenda, &job->limit, earlier(job->answer_by, agenda->now + CONNECT_WAIT), on_limit);
    wake(job);
}

void zk_jobs_wake(struct zk *zk)
{
    list_each(node, &zk->jobs)
        wake(container_of(node, struct zk_job, in_jobs));
}

void zk_jobs_end(struct zk *zk)
{
    shortage_end(&zk->shortage);
    for (struct list *node; (node = list_pop(&zk->jobs));) {
        struct zk_job *job = container_of(node, struct zk_job, in_jobs);
        error_set(&job->failure, DLOCK_CLOSED, "the client was closed");
        answer(job);
        free_job(job);
    }
}

void zk_job_called(struct zk_job *job, void **call)
{
    if (call)
        job->calls++;
    else
        error_no_memory(&job->failure);
}

bool zk_job_answered(struct zk_job *job, const struct zk_reply *reply)
{
    if (reply->interrupted && !job->failure.code)
        error_set(&job->failure, DLOCK_UNAVAILABLE, "the connection to ZooKeeper broke: try again");
    if (--job->calls == 0 || job->failure.code)
        wake(job);
    return !job->failure.code;
}
