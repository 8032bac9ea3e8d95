/* A session is a lease: opening it, renewing it, and hearing what is posted to it. */
#include "backends/zookeeper/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A session's ephemeral paths go into one transaction when it ends, and its watched paths into one
 * request when it reconnects. Past 1 MiB, the first can stop the ensemble. */
enum { PATH_BYTES_MAX = 640 * 1024, WATCH_BYTES_MAX = 896 * 1024 };

struct watched {
    struct map_node in_map;
    char path[];
};

static uint64_t now_of(const struct zk_session *session)
{
    return zk_agenda(session->zk)->now;
}

static bool is_main(const struct zk_session *session)
{
    return session == session->zk->sessions[0];
}

bool zk_session_watches(const struct zk_session *session, const char *path)
{
    return map_find(&session->watched, path, strlen(path));
}

bool zk_session_add_watch(struct zk_session *session, const char *path)
{
    if (zk_session_watches(session, path))
        return true;
    size_t size = strlen(path);
    struct watched *watched = NULL;
    if (session->watch_bytes + size < WATCH_BYTES_MAX)
        watched = malloc(sizeof *watched + size + 1);
    if (watched)
        memcpy(watched->path, path, size + 1);
    if (!watched || !map_add(&session->watched, &watched->in_map, watched->path, size)) {
        free(watched);
        session->contact.short_of_watches = true;
        return false;
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map has it. */
    session->watch_bytes += size + sizeof(int32_t);
    return true;
}

void zk_session_drop_watch(struct zk_session *session, const char *path)
{
    struct map_node *node = map_find(&session->watched, path, strlen(path));
    if (!node)
        return;
    session->watch_bytes -= strlen(path) + sizeof(int32_t);
    map_remove(&session->watched, node);
    free(container_of(node, struct watched, in_map));
}

/* The mail names the lock whose holders were marked. A post that was overwritten unread shows as a
 * gap in the versions, and then every place looks for itself. */
static void on_mail(void *subject, const struct zk_reply *reply)
{
    struct zk_session *session = subject;
    if (reply->code) {
        session->contact.mail_watched = false;
        return;
    }
    int32_t posts = reply->stat->version - session->contact.mail_version;
    session->contact.mail_version = reply->stat->version;
    if (posts == 0)
        return;
    list_each(node, &session->lease.entries) {
        struct zk_place *place = container_of(node, struct entry, lease_link)->state;
        char path[ZK_PATH_SIZE];
        struct span lock = span_of(zk_lock_path(path, &session->zk->layout, place->entry->name));
        bool named = lock.size == reply->data.size && !memcmp(path, reply->data.bytes, lock.size);
        if (place->stage >= ZK_WAITING && (named || posts > 1)) {
            place->must_read = true;
            zk_place_wake(place);
        }
    }
}

static void watch_mail(struct zk_session *session)
{
    char path[ZK_PATH_SIZE];
    session->contact.mail_watched = true;
    zk_get(session->link, zk_mailbox_path(path, session->zk, session->contact.id), true, on_mail,
           session);
}

static void set_trouble(struct zk_session *session, const dlock_error *cause)
{
    error_set(&session->trouble, cause->code, "%s: %s", session->zk->address->display,
              cause->message);
}

static void complain(struct zk_session *session)
{
    if (!session->complained && is_main(session))
        backend_log(&session->zk->backend, session->refused ? DLOCK_LOG_ERROR : DLOCK_LOG_WARNING,
                    "%s", session->trouble.message);
    session->complained = true;
}

static void become_ready(struct zk_session *session)
{
    struct zk *zk = session->zk;
    session->failures = 0;
    session->refused = session->complained = false;
    if (is_main(session)) {
        backend_log(&zk->backend, DLOCK_LOG_INFO, "connected to %s, session 0x%" PRIx64,
                    zk->address->display, (uint64_t)session->contact.id);
        zk_jobs_wake(zk);
        zk_sweep(zk);
    }
    zk_flush_soon(zk);
}

/* A committed write shows that our server was in touch with the leader. But a follower reports its
 * clients' activity only when pinged, every half tick, and a session is at least two ticks. So the
 * leader may last have heard of us a quarter of the time-out earlier, or at the renewal before; and
 * if that one was answered only just now, it may not have been reported either. */
static uint64_t deadline_after_renewal(const struct zk_session *session)
{
    const struct zk_contact *contact = &session->contact;
    const struct backend *backend = &session->zk->backend;
    uint64_t margin = backend_margin(backend);
    uint64_t sent_at = contact->sent_at[0];
    uint64_t heard_at = contact->sent_at[contact->answered_at + margin / 2 <= sent_at ? 1 : 2];
    heard_at = earlier(heard_at, time_until(sent_at, contact->timeout_us / 4));
    heard_at = later(heard_at, contact->opened_at);
    return earlier(heard_at + contact->timeout_us, sent_at + backend->lease_us) - margin;
}

static void confirm(struct zk_session *session)
{
    struct zk_contact *contact = &session->contact;
    uint64_t deadline = deadline_after_renewal(session);
    bool was_ready = zk_session_ready(session);
    contact->sent_at[2] = contact->sent_at[1];
    contact->sent_at[1] = contact->sent_at[0];
    contact->answered_at = now_of(session);
    contact->caught_up = contact->connected;
    if (!contact->mail_watched)
        watch_mail(session);

    /* A lease that began close to its deadline would be lost at once. */
    if (session->lease.deadline ||
        deadline >= now_of(session) + 2 * backend_margin(&session->zk->backend))
        lease_confirm(&session->lease, deadline);
    while (!list_empty(&session->postponed))
        zk_place_wake(container_of(list_pop(&session->postponed), struct zk_place, in_chores));
    if (!was_ready && zk_session_ready(session))
        become_ready(session);
}

static void on_renewed(void *subject, const struct zk_reply *reply)
{
    struct zk_session *session = subject;
    session->contact.renewing = false;
    if (reply->interrupted || session->zk->stopping)
        return;
    if (reply->code) {
        dlock_error cause;
        zk_explain(&cause, reply->code, reply->path);
        zk_session_fail(session, &cause);
        return;
    }
    confirm(session);
    if (session->contact.renew_again)
        zk_session_renew(session);
}

void zk_session_renew(struct zk_session *session)
{
    struct zk_contact *contact = &session->contact;
    if (!contact->connected || !contact->registered || session->zk->stopping)
        return;
    contact->renew_again = contact->renewing;
    if (contact->renewing)
        return;
    char path[ZK_PATH_SIZE];
    contact->renewing = true;
    contact->sent_at[0] = now_of(session);
    zk_set(session->link, zk_marker_path(path, session->zk, contact->id), span_of(""), -1,
           on_renewed, session);
}

void zk_session_tick(struct zk_session *session)
{
    struct zk *zk = session->zk;
    struct zk_contact *contact = &session->contact;
    if (!session->link || zk->stopping)
        return;
    if (!contact->connected)
        complain(session);
    /* A first deadline counts from the opening, so that must be recent. And the library would retry
     * for ever with a session that a rebuilt ensemble never knew. */
    if (!contact->connected && !session->lease.deadline &&
        now_of(session) - contact->opened_at > later(zk->backend.lease_us / 2, 2 * SECOND)) {
        session->failures = 0;
        zk_session_restart(session, 0);
        return;
    }
    if (session->lease.deadline) /* Then the last tick sent a renewal, or had no connection. */
        zk_link_leave_if_silent(session->link);
    if (contact->connected && !contact->registered)
        zk_set_up(session);
    zk_session_renew(session);
    if (contact->short_of_watches) {
        contact->short_of_watches = false;
        zk_queues_wake(zk, true);
        zk_watches_wake(zk);
    }
    if (is_main(session) && zk_session_ready(session))
        zk_sweep(zk);
}

static void on_connected(void *owner, uint64_t timeout_us)
{
    static const dlock_error slow = {.code = DLOCK_UNAVAILABLE,
                                     .message = "connected, but no write has been confirmed yet"};
    struct zk_session *session = owner;
    struct backend *backend = &session->zk->backend;
    backend->reached = true;
    if (timeout_us + MILLISECOND <= backend->lease_us) {
        dlock_error cause;
        error_set(&cause, DLOCK_INVALID,
                  "ZooKeeper allows sessions of only %" PRIu64 " ms, less than the lease: put "
                  "lease=%" PRIu64 "ms or less in the URL, or raise its maxSessionTimeout",
                  timeout_us / MILLISECOND, timeout_us / MILLISECOND * 3 / 4);
        zk_session_fail(session, &cause);
        return;
    }
    session->contact.connected = true;
    session->contact.id = zk_link_session_id(session->link);
    session->contact.timeout_us = timeout_us;
    if (!session->refused)
        set_trouble(session, &slow);
    if (session->contact.registered)
        zk_session_renew(session);
    else
        zk_set_up(session);
}

static void on_disconnected(void *owner, const dlock_error *cause)
{
    struct zk_session *session = owner;
    session->contact.connected = session->contact.caught_up = false;
    if (session->refused)
        session->refused = session->complained = false;
    set_trouble(session, cause);
    complain(session);
}

static void on_ended(void *owner, const dlock_error *cause)
{
    zk_session_fail(owner, cause);
}

static void on_changed(void *owner, const char *path, bool deleted)
{
    struct zk_session *session = owner;
    char mailbox[ZK_PATH_SIZE];
    if (strcmp(path, zk_mailbox_path(mailbox, session->zk, session->contact.id)) == 0) {
        watch_mail(session);
        return;
    }
    zk_session_drop_watch(session, path);
    zk_admit_changed(session->zk, path, deleted);
    zk_watches_changed(session->zk, path);
}

static void on_room(void *owner)
{
    zk_flush_soon(((struct zk_session *)owner)->zk);
}

static int open_link(struct zk_session *session, dlock_error *error)
{
    static const struct zk_link_events events = {on_connected, on_disconnected, on_ended,
                                                 on_changed, on_room};
    struct zk *zk = session->zk;
    const char *user = zk->address->server.user;
    char password[PASSWORD_SIZE_MAX];
    char *identity = NULL;
    int code = credentials_password(&zk->address->server, zk->io, password, error);
    if (code)
        return code;
    if (password[0] && asprintf(&identity, "%s:%s", user, password) < 0)
        return error_no_memory(error);

    /* A third more than the lease, because a quarter of it is given up to late reports. */
    session->contact.opened_at = now_of(session);
    session->link = zk_link_open(&zk->backend, zk->io, zk->address, identity,
                                 zk->backend.lease_us * 4 / 3, &events, session);
    free(identity);
    return session->link ? DLOCK_OK : error_no_memory(error);
}

static void on_reopen(struct timer *timer)
{
    struct zk_session *session = container_of(timer, struct zk_session, reopen);
    dlock_error cause;
    if (!session->zk->stopping && open_link(session, &cause))
        zk_session_fail(session, &cause);
}

void zk_session_restart(struct zk_session *session, uint64_t at)
{
    static const dlock_error silent = {
        .code = DLOCK_UNAVAILABLE,
        .message = "no server answers: check the address, and that ZooKeeper has a quorum"};
    struct zk *zk = session->zk;
    struct zk_link *link = session->link;
    session->link = NULL;
    session->contact.connected = session->contact.caught_up = false;
    if (link)
        zk_link_close(link, at);
    session->contact = (struct zk_contact){0};
    for (struct map_node *node; (node = map_first(&session->watched));) {
        map_remove(&session->watched, node);
        free(container_of(node, struct watched, in_map));
    }
    session->watch_bytes = 0;
    if (zk->stopping)
        return;

    if (!session->refused)
        set_trouble(session, &silent);
    uint64_t pause = 0;
    if (session->failures++)
        pause = world_backoff(zk->backend.world, session->failures, 50 * MILLISECOND, 3 * SECOND);
    timer_start(zk_agenda(zk), &session->reopen, now_of(session) + pause, on_reopen);
    zk_queues_wake(zk, false);
    if (is_main(session))
        zk_watches_wake(zk);
}

void zk_session_fail(struct zk_session *session, const dlock_error *cause)
{
    bool refused = cause->code != DLOCK_UNAVAILABLE;
    session->complained &= session->refused == refused;
    session->refused = refused;
    set_trouble(session, cause);
    complain(session);
    if (session->lease.deadline)
        lease_lose(&session->lease, cause);
    else
        zk_session_restart(session, 0);
    zk_jobs_wake(session->zk);
}

struct zk_session *zk_session_choose(struct zk *zk, size_t path_bytes)
{
    for (size_t i = 0; i < zk->session_count; i++)
        if (zk->sessions[i]->path_bytes + path_bytes <= PATH_BYTES_MAX)
            return zk->sessions[i];
    struct zk_session *session =
        zk->session_count < ZK_SESSIONS_MAX ? calloc(1, sizeof *session) : NULL;
    if (!session)
        return NULL;
    session->zk = zk;
    list_init(&session->parked);
    list_init(&session->postponed);
    list_init(&session->gathered);
    lease_init(&session->lease, &zk->backend);
    zk->sessions[zk->session_count++] = session;
    zk_session_restart(session, 0);
    return session;
}

void zk_session_free(struct zk_session *session)
{
    timer_stop(zk_agenda(session->zk), &session->reopen);
    lease_destroy(&session->lease);
    free(session);
}
