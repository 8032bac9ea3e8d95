/* The back end's ops, and its beginning and end. */
#include "backends/zookeeper/zookeeper.h"

#include "backends/zookeeper/internal.h"

#include <stdlib.h>
#include <string.h>

#define STOP_WAIT SECOND

static struct zk *zk_of(struct backend *backend)
{
    return container_of(backend, struct zk, backend);
}

struct span zk_parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (struct span){path, slash ? slash - path : 0};
}

static int check(struct backend *backend, const char *name, const struct terms *terms,
                 dlock_error *error)
{
    return zk_layout_check(&zk_of(backend)->layout, name, terms, error);
}

static void request(struct backend *backend, struct entry *entry)
{
    zk_place_open(zk_of(backend), entry, false);
}

static void claim(struct backend *backend, struct entry *entry)
{
    zk_place_open(zk_of(backend), entry, true);
}

static void release(struct backend *backend, struct entry *entry)
{
    zk_place_end(entry->state, ZK_RELEASED);
}

static void describe(struct backend *backend, struct entry *entry)
{
    struct zk_place *place = entry->state;
    place->undescribed = true;
    zk_place_wake(place);
}

static void renew(struct backend *backend, struct lease *lease)
{
    zk_session_tick(container_of(lease, struct zk_session, lease));
}

static void abandon(struct backend *backend, struct lease *lease, uint64_t free_at)
{
    zk_session_restart(container_of(lease, struct zk_session, lease), free_at);
}

static void forget(struct backend *backend, struct entry *entry)
{
    struct zk_place *place = entry->state;
    /* With no deadline its lease was abandoned, and the session is already another. */
    if (place->stage >= ZK_CLAIMING && place->session && place->session->lease.deadline)
        place->session->contact.left_holds = true;
    zk_place_forget(place);
}

static void query(struct backend *backend, struct query *query)
{
    zk_job_open(zk_of(backend), query);
}

static void watch(struct backend *backend, const char *name, bool on)
{
    zk_watch(zk_of(backend), name, on);
}

static int obstacle(struct backend *backend, const char *name, dlock_error *error)
{
    const struct zk *zk = zk_of(backend);
    for (size_t i = 0; i < zk->session_count; i++) {
        const struct zk_session *session = zk->sessions[i];
        if (!zk_session_ready(session) && (i == 0 || !list_empty(&session->lease.entries)))
            return error_copy(error, &session->trouble);
    }
    return DLOCK_OK;
}

static bool has_holds(const struct zk_session *session)
{
    return session->contact.left_holds || !list_empty(&session->lease.entries);
}

static void on_stop_limit(struct timer *timer)
{
    backend_stopped(&container_of(timer, struct zk, stop_limit)->backend);
}

static void on_cleared_up(void *subject, const struct zk_reply *reply)
{
    struct zk *zk = subject;
    if (timer_running(&zk->stop_limit))
        timer_start(zk_agenda(zk), &zk->stop_limit, zk_agenda(zk)->now, on_stop_limit);
}

/* Deletes the nodes that were lingering, and then the markers that would call for a sweep. The
 * sessions themselves are closed by `destroy`. */
static void clear_up(struct task *task)
{
    struct zk *zk = container_of(task, struct zk, stop);
    struct zk_link *link = zk_main_link(zk);
    bool ready = zk_session_ready(zk->sessions[0]);
    timer_start(zk_agenda(zk), &zk->stop_limit, zk_agenda(zk)->now + (ready ? STOP_WAIT : 0),
                on_stop_limit);
    if (!ready)
        return;
    bool tidy = true;
    for (struct map_node *node = map_first(&zk->queues); node; node = map_next(node)) {
        struct zk_queue *queue = container_of(node, struct zk_queue, in_map);
        if (!list_empty(&queue->others) || !list_empty(&queue->waiters) ||
            !list_empty(&queue->arrivals))
            tidy = false;
        else if (queue->owes_parent)
            zk_delete(link, queue->path, -1, NULL, NULL);
    }
    char path[ZK_PATH_SIZE];
    for (size_t i = 0; tidy && i < zk->session_count; i++)
        if (zk->sessions[i]->contact.registered && !has_holds(zk->sessions[i]))
            zk_delete(link, zk_marker_path(path, zk, zk->sessions[i]->contact.id), -1, NULL, NULL);
    zk_exists(link, "/", false, on_cleared_up, zk);
}

static void stop(struct backend *backend)
{
    struct zk *zk = zk_of(backend);
    zk->stopping = true;
    task_defer(zk_agenda(zk), &zk->stop, clear_up);
}

static void destroy(struct backend *backend)
{
    struct zk *zk = zk_of(backend);
    zk->stopping = true;
    for (size_t i = 0; i < zk->session_count; i++) {
        struct zk_session *session = zk->sessions[i];
        zk_session_restart(
            session, has_holds(session) ? session->lease.deadline + backend_margin(backend) : 0);
    }
    zk_jobs_end(zk);
    zk_watches_free(zk);
    for (struct map_node *node; (node = map_first(&zk->queues));)
        zk_queue_free(container_of(node, struct zk_queue, in_map));
    for (size_t i = 0; i < zk->session_count; i++)
        zk_session_free(zk->sessions[i]);
    task_cancel(&zk->flush);
    task_cancel(&zk->stop);
    timer_stop(zk_agenda(zk), &zk->stop_limit);
    free(zk);
}

static const struct backend_ops ops = {
    .entry_size = sizeof(struct zk_place),
    .check = check,
    .request = request,
    .claim = claim,
    .release = release,
    .describe = describe,
    .renew = renew,
    .abandon = abandon,
    .forget = forget,
    .query = query,
    .watch = watch,
    .obstacle = obstacle,
    .stop = stop,
    .destroy = destroy,
};

static int check_address(const struct address *address, dlock_error *error)
{
    const struct credentials *login = &address->server;
    bool has_user = login->user && *login->user;
    bool has_password = login->password_file || (login->password && *login->password);
    if (address->hosts[0].tls)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "dlock has no TLS to ZooKeeper: use a private network, or a tunnel");
    if (has_user != has_password || (has_user && strchr(login->user, ':')))
        return error_set(error, DLOCK_INVALID,
                         "ZooKeeper's digest login needs both a user, without \":\", and a password"
                         ": write zk://user:password@host, or zk://user@host?password_file=PATH");
    return DLOCK_OK;
}

int zk_open(struct backend **backend, struct io *io, const struct address *address,
            dlock_error *error)
{
    struct zk_layout layout;
    int code = check_address(address, error);
    if (code || (code = zk_layout_init(&layout, address, error)))
        return code;
    struct zk *zk = malloc(sizeof *zk);
    if (!zk)
        return error_no_memory(error);
    *zk = (struct zk){.io = io, .address = address, .layout = layout};
    backend_init(&zk->backend, &ops, io_world(io), address->lease_us);
    list_init(&zk->due);
    list_init(&zk->unseated);
    list_init(&zk->jobs);
    shortage_init(&zk->shortage, &zk->backend);
    list_init(&zk->due_watches);
    if (!zk_session_choose(zk, 0)) {
        free(zk);
        return error_no_memory(error);
    }
    *backend = &zk->backend;
    return DLOCK_OK;
}
