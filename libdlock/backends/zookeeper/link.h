/* libzookeeper's asynchronous calls on one session, with every answer and event given in a turn.
 *
 * Answers come in the order of the calls. A call returns where its `subject` is stored: write NULL
 * there to go without the answer. It returns NULL if it could not be made, and the link then ends.
 */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_LINK_H
#define DLOCK_BACKENDS_ZOOKEEPER_LINK_H

#include "backends/zookeeper/keeper.h"
#include "core/backend.h"
#include "core/buffer.h"

struct zk_link;

struct zk_reply {
    int code;
    /* The outcome is unknown. Such an answer may come from inside an op, so only take note. */
    bool interrupted;
    const char *path;    /* As asked. */
    const char *created; /* The path that a create, or a multi's first, came to have. */
    struct span data;
    const struct Stat *stat; /* For a multi, that of its last set. */
    const struct String_vector *children;
    const struct ACL_vector *acl;
    size_t failed_step;
};

typedef void zk_answer_fn(void *subject, const struct zk_reply *reply);

struct zk_link_events {
    void (*connected)(void *owner, uint64_t timeout_us);
    void (*disconnected)(void *owner, const dlock_error *cause);
    void (*ended)(void *owner, const dlock_error *cause); /* The owner must close the link. */
    void (*changed)(void *owner, const char *path, bool deleted);
    void (*has_room)(void *owner);
};

/* With `identity` ("user:password", copied), nodes are made for that identity alone. */
struct zk_link *zk_link_open(struct backend *backend, struct io *io, const struct address *address,
                             const char *identity, uint64_t timeout_us,
                             const struct zk_link_events *events, void *owner);

/* Interrupts every call now, and ends the session at `at`. */
void zk_link_close(struct zk_link *link, uint64_t at);

/* Leaves the server if nothing has come from it since the last call of this. The library itself
 * would wait for two thirds of the session's time-out, and that is past the holds' deadline. */
void zk_link_leave_if_silent(struct zk_link *link);

/* False while so many calls are out that more would hold up a renewal. */
bool zk_link_has_room(const struct zk_link *link);
int64_t zk_link_session_id(const struct zk_link *link);

/* `answer` and `subject` may be NULL. */
void **zk_create(struct zk_link *link, const char *path, struct span data, int mode,
                 zk_answer_fn *answer, void *subject);
void **zk_delete(struct zk_link *link, const char *path, int version, zk_answer_fn *answer,
                 void *subject);
void **zk_set(struct zk_link *link, const char *path, struct span data, int version,
              zk_answer_fn *answer, void *subject);
void **zk_get(struct zk_link *link, const char *path, bool watch, zk_answer_fn *answer,
              void *subject);
void **zk_exists(struct zk_link *link, const char *path, bool watch, zk_answer_fn *answer,
                 void *subject);
void **zk_list(struct zk_link *link, const char *path, bool watch, zk_answer_fn *answer,
               void *subject);
void **zk_get_acl(struct zk_link *link, const char *path, zk_answer_fn *answer, void *subject);
void zk_unwatch(struct zk_link *link, const char *path);

/* Later reads see all that the leader had committed. */
void zk_sync(struct zk_link *link);

/* Creates each ancestor of `path` below its first `skip` bytes, with no data. */
void zk_create_ancestors(struct zk_link *link, const char *path, size_t skip, int mode);

/* Writes that succeed or fail together. A zeroed one is empty. */
struct zk_multi {
    struct buffer steps, text;
    size_t count;
};

void zk_multi_create(struct zk_multi *multi, const char *path, struct span data, int mode);
void zk_multi_delete(struct zk_multi *multi, const char *path, int version);
void zk_multi_set(struct zk_multi *multi, const char *path, struct span data, int version);

/* Frees `multi`. */
void **zk_multi_send(struct zk_link *link, struct zk_multi *multi, zk_answer_fn *answer,
                     void *subject);

/* Ends the link, as a call that cannot be made does. */
void zk_link_out_of_memory(struct zk_link *link);

#endif
