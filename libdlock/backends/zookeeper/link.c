#include "backends/zookeeper/link.h"

#include "backends/zookeeper/layout.h"

#include <stdlib.h>
#include <string.h>

enum { CALLS_MAX = 512 };

struct zk_link {
    struct zk_keeper *keeper;
    struct backend *backend;
    const struct zk_link_events *events;
    void *owner;
    zhandle_t *handle; /* Known from the first connection on. */
    char *identity;    /* Until the library has it. */
    const struct ACL_vector *acl;
    struct list calls; /* The library refers to them until it answers, or is gone. */
    size_t call_count;
    struct task failure;
    int failure_code;
    bool closed, heard;
};

struct call {
    struct list in_link;
    struct zk_link *link;
    zk_answer_fn *answer;
    void *subject;
    uint64_t sent_at;
    struct results *results;
    char path[];
};

/* Where the library writes a multi's results. */
struct results {
    struct Stat stat;
    char created[ZK_PATH_SIZE];
    size_t count;
    zoo_op_result_t steps[];
};

struct step {
    int type;
    int number; /* A create's mode, or the version expected. */
    size_t path_at, data_size;
};

static void free_call(struct call *call)
{
    free(call->results);
    free(call);
}

static void on_failure(struct task *task)
{
    struct zk_link *link = container_of(task, struct zk_link, failure);
    dlock_error cause;
    if (link->failure_code == ZSYSTEMERROR)
        error_no_memory(&cause);
    else if (zoo_state(link->handle) == ZOO_AUTH_FAILED_STATE)
        error_set(&cause, DLOCK_DENIED, "ZooKeeper refused the login: check user and password");
    else if (link->failure_code == ZINVALIDSTATE)
        error_set(&cause, DLOCK_UNAVAILABLE, "ZooKeeper expired the session");
    else
        error_set(&cause, DLOCK_UNAVAILABLE, "a call failed: %s", zerror(link->failure_code));
    link->events->ended(link->owner, &cause);
}

static void fail(struct zk_link *link, int code)
{
    link->failure_code = code;
    if (!link->closed)
        task_defer(&link->backend->world->agenda, &link->failure, on_failure);
}

void zk_link_out_of_memory(struct zk_link *link)
{
    fail(link, ZSYSTEMERROR);
}

static bool is_interruption(int code)
{
    bool local = code < ZOK && code > ZAPIERROR && code != ZBADARGUMENTS && code != ZUNIMPLEMENTED;
    return local || code == ZSESSIONEXPIRED || code == ZSESSIONMOVED || code == ZCLOSING ||
           code == ZAUTHFAILED || code == ZTHROTTLEDOP;
}

/* Runs on the library's completion thread, which takes the turn itself. */
static void deliver(const void *data, struct zk_reply reply)
{
    struct call *call = (struct call *)data;
    struct zk_link *link = call->link;
    if (!zk_keeper_enter(link->keeper))
        return;
    list_remove(&call->in_link);
    if (--link->call_count == CALLS_MAX / 2)
        link->events->has_room(link->owner);
    reply.path = call->path;
    reply.interrupted = is_interruption(reply.code);
    if (!reply.interrupted) {
        link->heard = true;
        backend_count_trip(link->backend, call->sent_at);
    }
    if (call->subject)
        call->answer(call->subject, &reply);
    free_call(call);
    zk_keeper_leave(link->keeper);
}

static void on_void(int code, const void *call)
{
    deliver(call, (struct zk_reply){.code = code});
}

static void on_string(int code, const char *path, const void *call)
{
    deliver(call, (struct zk_reply){.code = code});
}

static void on_created(int code, const char *path, const struct Stat *stat, const void *call)
{
    deliver(call, (struct zk_reply){.code = code, .created = path, .stat = stat});
}

static void on_stat(int code, const struct Stat *stat, const void *call)
{
    deliver(call, (struct zk_reply){.code = code, .stat = stat});
}

static void on_data(int code, const char *bytes, int size, const struct Stat *stat,
                    const void *call)
{
    struct span data = size > 0 ? (struct span){bytes, size} : span_of("");
    deliver(call, (struct zk_reply){.code = code, .data = data, .stat = stat});
}

static void on_children(int code, const struct String_vector *children, const struct Stat *stat,
                        const void *call)
{
    deliver(call, (struct zk_reply){.code = code, .children = children, .stat = stat});
}

static void on_acl(int code, struct ACL_vector *acl, struct Stat *stat, const void *call)
{
    deliver(call, (struct zk_reply){.code = code, .acl = acl, .stat = stat});
}

static void on_multi(int code, const void *call)
{
    const struct results *results = ((const struct call *)call)->results;
    struct zk_reply reply = {.code = code, .created = results->created, .stat = &results->stat};
    while (code && reply.failed_step + 1 < results->count &&
           results->steps[reply.failed_step].err != code)
        reply.failed_step++;
    deliver(call, reply);
}

static void on_connected(struct zk_link *link)
{
    link->heard = true;
    if (link->identity) {
        /* This fails only if the connection is already gone. The library repeats it from then on.
         */
        if (zoo_add_auth(link->handle, "digest", link->identity, strlen(link->identity), NULL,
                         NULL))
            return;
        explicit_bzero(link->identity, strlen(link->identity));
        free(link->identity);
        link->identity = NULL;
    }
    link->events->connected(link->owner, zoo_recv_timeout(link->handle) * MILLISECOND);
}

static void on_event(zhandle_t *handle, int type, int state, const char *path, void *context)
{
    static const dlock_error broken = {.code = DLOCK_UNAVAILABLE,
                                       .message = "the connection broke, and no server answers"};
    struct zk_link *link = context;
    if (!zk_keeper_enter(link->keeper))
        return;
    link->handle = handle;
    if (type != ZOO_SESSION_EVENT)
        link->events->changed(link->owner, path, type == ZOO_DELETED_EVENT);
    else if (state == ZOO_CONNECTED_STATE)
        on_connected(link);
    else if (state == ZOO_EXPIRED_SESSION_STATE || state == ZOO_AUTH_FAILED_STATE)
        fail(link, ZINVALIDSTATE);
    else
        link->events->disconnected(link->owner, &broken);
    zk_keeper_leave(link->keeper);
}

static void on_unreachable(void *context, const dlock_error *cause)
{
    struct zk_link *link = context;
    link->events->disconnected(link->owner, cause);
}

static void free_link(void *context)
{
    struct zk_link *link = context;
    for (struct list *node; (node = list_pop(&link->calls));)
        free_call(container_of(node, struct call, in_link));
    free(link->identity);
    free(link);
}

struct zk_link *zk_link_open(struct backend *backend, struct io *io, const struct address *address,
                             const char *identity, uint64_t timeout_us,
                             const struct zk_link_events *events, void *owner)
{
    static const struct zk_keeper_hooks hooks = {on_event, on_unreachable, free_link};
    struct zk_link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (struct zk_link){.backend = backend,
                             .events = events,
                             .owner = owner,
                             .identity = identity ? strdup(identity) : NULL,
                             .acl = identity ? &ZOO_CREATOR_ALL_ACL : &ZOO_OPEN_ACL_UNSAFE};
    list_init(&link->calls);
    if (!identity || link->identity)
        link->keeper = zk_keeper_start(io, address, (timeout_us + 999) / MILLISECOND, &hooks, link);
    if (link->keeper)
        return link;
    free_link(link);
    return NULL;
}

void zk_link_close(struct zk_link *link, uint64_t at)
{
    link->closed = true;
    task_cancel(&link->failure);
    list_each(node, &link->calls) {
        struct call *call = container_of(node, struct call, in_link);
        struct zk_reply reply = {.code = ZCLOSING, .interrupted = true, .path = call->path};
        if (call->subject)
            call->answer(call->subject, &reply);
    }
    zk_keeper_end(link->keeper, time_until(at, link->backend->world->agenda.now));
}

void zk_link_leave_if_silent(struct zk_link *link)
{
    if (!link->heard)
        zk_keeper_move(link->keeper);
    link->heard = false;
}

bool zk_link_has_room(const struct zk_link *link)
{
    return link->call_count < CALLS_MAX;
}

int64_t zk_link_session_id(const struct zk_link *link)
{
    return zoo_client_id(link->handle)->client_id;
}

static struct call *begin(struct zk_link *link, const char *path, zk_answer_fn *answer,
                          void *subject)
{
    size_t size = strlen(path) + 1;
    struct call *call = malloc(sizeof *call + size);
    if (!call) {
        zk_link_out_of_memory(link);
        return NULL;
    }
    *call = (struct call){.link = link,
                          .answer = answer,
                          .subject = subject,
                          .sent_at = link->backend->world->agenda.now};
    memcpy(call->path, path, size);
    list_append(&link->calls, &call->in_link);
    link->call_count++;
    return call;
}

/* A call that the library refused is interrupted with the others, when the link is closed. */
static void **sent(struct call *call, int code)
{
    if (code)
        fail(call->link, code);
    return &call->subject;
}

void **zk_create(struct zk_link *link, const char *path, struct span data, int mode,
                 zk_answer_fn *answer, void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call, zoo_acreate2(link->handle, path, data.bytes, data.size, link->acl,
                                          mode, on_created, call))
                : NULL;
}

void **zk_delete(struct zk_link *link, const char *path, int version, zk_answer_fn *answer,
                 void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call, zoo_adelete(link->handle, path, version, on_void, call)) : NULL;
}

void **zk_set(struct zk_link *link, const char *path, struct span data, int version,
              zk_answer_fn *answer, void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call,
                       zoo_aset(link->handle, path, data.bytes, data.size, version, on_stat, call))
                : NULL;
}

void **zk_get(struct zk_link *link, const char *path, bool watch, zk_answer_fn *answer,
              void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call, zoo_aget(link->handle, path, watch, on_data, call)) : NULL;
}

void **zk_exists(struct zk_link *link, const char *path, bool watch, zk_answer_fn *answer,
                 void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call, zoo_aexists(link->handle, path, watch, on_stat, call)) : NULL;
}

void **zk_list(struct zk_link *link, const char *path, bool watch, zk_answer_fn *answer,
               void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call, zoo_aget_children2(link->handle, path, watch, on_children, call))
                : NULL;
}

void **zk_get_acl(struct zk_link *link, const char *path, zk_answer_fn *answer, void *subject)
{
    struct call *call = begin(link, path, answer, subject);
    return call ? sent(call, zoo_aget_acl(link->handle, path, on_acl, call)) : NULL;
}

void zk_sync(struct zk_link *link)
{
    struct call *call = begin(link, "/", NULL, NULL);
    if (call)
        sent(call, zoo_async(link->handle, call->path, on_string, call));
}

void zk_unwatch(struct zk_link *link, const char *path)
{
    struct call *call = begin(link, path, NULL, NULL);
    if (!call)
        return;
    /* The library declares a pointer to the function, but calls what it is given. */
    int code = zoo_aremove_all_watches(link->handle, path, ZWATCHTYPE_ANY, 0,
                                       (void_completion_t *)on_void, call);
    if (code != ZNOWATCHER) {
        sent(call, code);
        return;
    }
    list_remove(&call->in_link);
    link->call_count--;
    free_call(call);
}

void zk_create_ancestors(struct zk_link *link, const char *path, size_t skip, int mode)
{
    char ancestor[ZK_PATH_SIZE];
    for (const char *end = path + skip; *end && (end = strchr(end + 1, '/'));) {
        memcpy(ancestor, path, end - path);
        ancestor[end - path] = '\0';
        zk_create(link, ancestor, span_of(""), mode, NULL, NULL);
    }
}

static void add_step(struct zk_multi *multi, int type, const char *path, struct span data,
                     int number)
{
    struct step step = {type, number, multi->text.size, data.size};
    buffer_append(&multi->steps, &step, sizeof step);
    buffer_append(&multi->text, path, strlen(path) + 1);
    buffer_append(&multi->text, data.bytes, data.size);
    multi->count++;
}

void zk_multi_create(struct zk_multi *multi, const char *path, struct span data, int mode)
{
    add_step(multi, ZOO_CREATE_OP, path, data, mode);
}

void zk_multi_delete(struct zk_multi *multi, const char *path, int version)
{
    add_step(multi, ZOO_DELETE_OP, path, span_of(""), version);
}

void zk_multi_set(struct zk_multi *multi, const char *path, struct span data, int version)
{
    add_step(multi, ZOO_SETDATA_OP, path, data, version);
}

static void fill_ops(zoo_op_t *ops, const struct zk_multi *multi, const struct call *call)
{
    char *created = call->results->created;
    for (size_t i = 0; i < multi->count; i++) {
        const struct step *step = (const struct step *)multi->steps.bytes + i;
        const char *path = multi->text.bytes + step->path_at;
        const char *data = path + strlen(path) + 1;
        if (step->type == ZOO_CREATE_OP) {
            zoo_create_op_init(&ops[i], path, data, step->data_size, call->link->acl, step->number,
                               created, created ? ZK_PATH_SIZE : 0);
            created = NULL;
        } else if (step->type == ZOO_DELETE_OP) {
            zoo_delete_op_init(&ops[i], path, step->number);
        } else {
            zoo_set_op_init(&ops[i], path, data, step->data_size, step->number,
                            &call->results->stat);
        }
    }
}

void **zk_multi_send(struct zk_link *link, struct zk_multi *multi, zk_answer_fn *answer,
                     void *subject)
{
    void **slot = NULL;
    struct call *call = begin(link, "", answer, subject);
    if (call) {
        zoo_op_t *ops = malloc(multi->count * sizeof *ops);
        call->results = calloc(1, sizeof *call->results + multi->count * sizeof(zoo_op_result_t));
        int code = ZSYSTEMERROR;
        if (ops && call->results && !multi->steps.failed && !multi->text.failed) {
            call->results->count = multi->count;
            fill_ops(ops, multi, call);
            code =
                zoo_amulti(link->handle, multi->count, ops, call->results->steps, on_multi, call);
        }
        slot = sent(call, code);
        free(ops);
    }
    buffer_free(&multi->steps);
    buffer_free(&multi->text);
    return slot;
}
