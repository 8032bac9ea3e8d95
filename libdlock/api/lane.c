#include "api/lane.h"

#include "api/client.h"

#include <stdlib.h>

struct worker {
    struct list link;
    pthread_t thread;
};

static void *work(void *argument);

static int add_worker(struct lane *lane, dlock_error *error)
{
    struct worker *worker = calloc(1, sizeof *worker);
    int code =
        worker ? io_start_thread(&worker->thread, work, lane, error) : error_no_memory(error);
    if (!worker || code) {
        free(worker);
        return code;
    }
    list_append(&lane->workers, &worker->link);
    lane->worker_count++;
    lane->client->references++;
    return DLOCK_OK;
}

/* If no thread can be started, the job waits for a busy one. */
static void staff(struct lane *lane)
{
    if (!list_empty(&lane->jobs) && lane->busy == lane->worker_count &&
        lane->worker_count < lane->worker_limit && !lane->closing)
        add_worker(lane, NULL);
}

static void *work(void *argument)
{
    struct lane *lane = argument;
    dlock_client *client = lane->client;
    io_barge(client->io);
    while (!lane->closing || !list_empty(&lane->jobs)) {
        struct list *node = list_pop(&lane->jobs);
        if (!node) {
            io_sleep(client->io, &lane->idle, NEVER);
            continue;
        }
        struct job *job = container_of(node, struct job, link);
        lane->busy++;
        staff(lane);
        job->run(job);
        lane->busy--;
    }
    client_leave(client);
    return NULL;
}

void lane_init(struct lane *lane, dlock_client *client, size_t worker_limit)
{
    *lane = (struct lane){.client = client, .worker_limit = worker_limit};
    list_init(&lane->jobs);
    list_init(&lane->workers);
    list_init(&lane->idle);
}

int lane_prepare(struct lane *lane, dlock_error *error)
{
    if (lane->client->channel.closed)
        return channel_closed_error(error);
    return lane->worker_count > 0 ? DLOCK_OK : add_worker(lane, error);
}

void lane_post(struct lane *lane, struct job *job)
{
    list_append(&lane->jobs, &job->link);
    io_wake(lane->client->io, &lane->idle);
    staff(lane);
}

void lane_close(struct lane *lane)
{
    struct io *io = lane->client->io;
    lane->closing = true;
    io_wake(io, &lane->idle);
    for (struct list *node; (node = list_pop(&lane->workers));) {
        struct worker *worker = container_of(node, struct worker, link);
        io_leave(io);
        if (pthread_equal(worker->thread, pthread_self()))
            pthread_detach(worker->thread);
        else
            pthread_join(worker->thread, NULL);
        free(worker);
        io_barge(io);
    }
}
