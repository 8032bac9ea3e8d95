/* A new session's first steps: find the namespace in a format that it knows, or create it, and sign
 * in. An interrupted step starts them again at the next connection. */
#include "backends/zookeeper/internal.h"

#include <inttypes.h>
#include <string.h>

char *zk_mailbox_path(char *path, const struct zk *zk, int64_t session_id)
{
    return zk_path(path, "%s/sessions/%016" PRIx64, zk->layout.home, (uint64_t)session_id);
}

char *zk_marker_path(char *path, const struct zk *zk, int64_t session_id)
{
    char mailbox[ZK_PATH_SIZE];
    return zk_path(path, "%s" ZK_MARKER_SUFFIX, zk_mailbox_path(mailbox, zk, session_id));
}

/* Whether the step succeeded, or had the other outcome that is as good. */
static bool passed(struct zk_session *session, const struct zk_reply *reply, int as_good)
{
    if (reply->code == ZOK || reply->code == as_good)
        return true;
    session->contact.setting_up = false;
    if (!reply->interrupted) {
        dlock_error cause;
        /* An ancestor is missing only if creating it was refused. */
        zk_explain(&cause, reply->code == ZNONODE ? ZNOAUTH : reply->code,
                   session->zk->layout.home);
        zk_session_fail(session, &cause);
    }
    return false;
}

static void on_registered(void *subject, const struct zk_reply *reply)
{
    struct zk_session *session = subject;
    if (!passed(session, reply, ZNODEEXISTS))
        return;
    session->contact.registered = true;
    zk_session_renew(session);
}

static void register_session(struct zk_session *session)
{
    char path[ZK_PATH_SIZE];
    struct zk_multi multi = {0};
    int64_t id = session->contact.id;
    zk_multi_create(&multi, zk_mailbox_path(path, session->zk, id), span_of(""), ZOO_EPHEMERAL);
    zk_multi_create(&multi, zk_marker_path(path, session->zk, id), span_of(""), ZOO_PERSISTENT);
    zk_multi_send(session->link, &multi, on_registered, session);
}

static void on_namespace_created(void *subject, const struct zk_reply *reply)
{
    struct zk_session *session = subject;
    if (reply->code == ZNODEEXISTS && reply->failed_step > 0) {
        dlock_error cause;
        error_set(&cause, DLOCK_INVALID, "%s/names is not dlock's: choose another namespace",
                  session->zk->layout.home);
        zk_session_fail(session, &cause);
    } else if (passed(session, reply, ZNODEEXISTS)) {
        session->contact.setting_up = false;
        zk_set_up(session);
    }
}

static void create_namespace(struct zk_session *session, const char *sessions)
{
    const struct zk_layout *layout = &session->zk->layout;
    char path[ZK_PATH_SIZE];
    struct zk_multi multi = {0};
    zk_create_ancestors(session->link, sessions, 0, ZOO_PERSISTENT);
    zk_multi_create(&multi, sessions, span_of(ZK_FORMAT), ZOO_PERSISTENT);
    zk_multi_create(&multi, zk_path(path, "%s/names", layout->home), span_of(""), ZOO_PERSISTENT);
    for (unsigned bucket = 0; bucket < ZK_BUCKETS; bucket++)
        zk_multi_create(&multi, zk_bucket_path(path, layout, bucket), span_of(""), ZOO_PERSISTENT);
    zk_multi_send(session->link, &multi, on_namespace_created, session);
}

static void on_format(void *subject, const struct zk_reply *reply)
{
    struct zk_session *session = subject;
    struct span format = reply->data;
    if (!passed(session, reply, ZNONODE))
        return;
    if (reply->code == ZNONODE) {
        create_namespace(session, reply->path);
    } else if (format.size == strlen(ZK_FORMAT) && !memcmp(format.bytes, ZK_FORMAT, format.size)) {
        register_session(session);
    } else {
        dlock_error cause;
        error_set(&cause, DLOCK_UNSUPPORTED,
                  "%s has the format \"%.*s\", and this dlock knows only " ZK_FORMAT
                  ": upgrade dlock, or choose another namespace",
                  reply->path, (int)earlier(format.size, 32), format.bytes);
        zk_session_fail(session, &cause);
    }
}

void zk_set_up(struct zk_session *session)
{
    char path[ZK_PATH_SIZE];
    if (session->contact.setting_up)
        return;
    session->contact.setting_up = true;
    zk_get(session->link, zk_path(path, "%s/sessions", session->zk->layout.home), false, on_format,
           session);
}
