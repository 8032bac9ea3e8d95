/* What the parts of the ZooKeeper back end share.
 *
 * An entry is a *place* in a name's *queue*: an ephemeral child of the name's node, owned by a
 * *session*. Ops and answers only change this state and wake what it concerns. One task then works
 * out what to send, so a first try and a retry take the same path.
 *
 * Invariant: a child keeps its path for life, even through a claim, and new ones join at the back.
 * So those ahead of a place only ever leave, and an old listing stays safe to reason from. */
#ifndef DLOCK_BACKENDS_ZOOKEEPER_INTERNAL_H
#define DLOCK_BACKENDS_ZOOKEEPER_INTERNAL_H

#include "backends/shortage.h"
#include "backends/zookeeper/layout.h"
#include "backends/zookeeper/link.h"
#include "backends/zookeeper/record.h"
#include "core/lease.h"
#include "core/map.h"
#include "core/query.h"

enum { ZK_SESSIONS_MAX = 48 };

struct zk {
    struct backend backend;
    struct io *io;
    const struct address *address;
    struct zk_layout layout;

    /* The first also serves queries, watches and the sweep. */
    struct zk_session *sessions[ZK_SESSIONS_MAX];
    size_t session_count;

    struct map queues;    /* By the path of the name's node. */
    struct list due;      /* Queues with something to do. */
    struct list unseated; /* Places for which there was no room. */
    struct task flush;

    struct list jobs;
    struct shortage shortage;
    struct map watches;
    struct list due_watches;
    struct zk_sweep *sweep;
    uint64_t sweep_at;

    bool stopping;
    struct task stop;
    struct timer stop_limit;
};

/* session.c, setup.c */

struct zk_session {
    struct zk *zk;
    struct lease lease;
    struct zk_link *link; /* NULL between attempts. */
    struct timer reopen;
    unsigned failures;
    dlock_error trouble; /* Why it is not ready. */
    bool refused;        /* And waiting will not help. */
    bool complained;

    /* Of the present link. */
    struct zk_contact {
        int64_t id;
        uint64_t opened_at, timeout_us;
        bool connected, setting_up, registered;
        bool caught_up; /* A write on this connection has been answered, so reads see older ones. */
        bool renewing, renew_again;
        uint64_t sent_at[3]; /* Of the renewal in flight, and of the last two confirmed. */
        uint64_t answered_at;
        bool mail_watched;
        int32_t mail_version;
        bool short_of_watches;
        bool left_holds;
    } contact;

    size_t path_bytes, watch_bytes;
    struct map watched;    /* Paths with a watch set, or on its way. */
    struct list parked;    /* Queues that wait for it to have room. */
    struct list postponed; /* Places whose chore waits for a renewal. */
    struct list gathered;  /* Places for its next batch. */
    unsigned batches;      /* In flight. */
};

/* A session that can own `path_bytes` more, opened if need be. NULL past the limit. */
struct zk_session *zk_session_choose(struct zk *zk, size_t path_bytes);
void zk_session_renew(struct zk_session *session);
void zk_session_tick(struct zk_session *session);

/* Ends the session at `at`, and opens another unless the back end is stopping. */
void zk_session_restart(struct zk_session *session, uint64_t at);
void zk_session_fail(struct zk_session *session, const dlock_error *cause);
void zk_session_free(struct zk_session *session);

/* Notes a watch that is about to be set. False if the session has no room for it: the caller is
 * then woken at each renewal instead. */
bool zk_session_add_watch(struct zk_session *session, const char *path);
bool zk_session_watches(const struct zk_session *session, const char *path);
void zk_session_drop_watch(struct zk_session *session, const char *path);

static inline bool zk_session_ready(const struct zk_session *session)
{
    return session->contact.caught_up && lease_valid(&session->lease);
}

static inline bool zk_session_has_room(const struct zk_session *session)
{
    return zk_session_ready(session) && zk_link_has_room(session->link);
}

/* Checks or creates the namespace, registers the session, and renews it. */
void zk_set_up(struct zk_session *session);

/* A session's ephemeral node, to which a break is posted, and its lasting marker. */
#define ZK_MARKER_SUFFIX ".used"
char *zk_mailbox_path(char *path, const struct zk *zk, int64_t session_id);
char *zk_marker_path(char *path, const struct zk *zk, int64_t session_id);

/* queue.c, join.c, admit.c */

struct zk_queue {
    struct zk *zk;
    struct map_node in_map;
    struct list in_due; /* Or in a session's `parked`. */

    /* Each of its places is in one of these. */
    struct list arrivals; /* Whose node is not known yet, in the order of their requests. */
    struct list waiters;  /* By sequence number. */
    struct list others;

    struct list chores;  /* Places with something to do. */
    struct list leaving; /* Places that are being taken off, oldest first. */
    uint64_t serial;     /* Counts requests and releases. */
    unsigned calls;      /* In flight, with the queue as their subject. */

    /* What is believed of the name's node. A wrong belief costs only a round trip. */
    enum { ZK_PARENT_ABSENT, ZK_PARENT_OURS, ZK_PARENT_SHARED } parent;
    unsigned ancestor_misses;
    int parent_refusal;
    bool owes_parent; /* Whoever leaves last must delete the node. */
    bool exhausted;   /* Of sequence numbers: the node must be made anew. */
    bool draining;    /* Until `pause` ends, since it was found still in use. */
    struct timer pause;

    struct zk_roster *roster;   /* Shared by all its waiters. May be NULL. */
    struct zk_session *listing; /* On which one is in flight. */
    bool wants_listing;
    bool outdated;         /* Someone has left since the roster was read. */
    unsigned misses;       /* Contenders found gone since the last listing or grant. */
    uint64_t permits_seen; /* 1 + the permits of its last shared waiter; 0 for none. */
    char path[];
};

struct zk_queue *zk_queue_find(const struct zk *zk, struct span path);

/* NULL if out of memory. */
struct zk_queue *zk_queue_of(struct zk *zk, const char *name);
void zk_queue_wake(struct zk_queue *queue);
void zk_queue_free(struct zk_queue *queue);

bool zk_queue_is_idle(const struct zk_queue *queue);

/* And that one is neither arriving nor waiting. */
bool zk_queue_has_one_place(const struct zk_queue *queue);

/* Whether the session can take a call now. If not, the queue is woken when it can. */
bool zk_queue_may_send(struct zk_queue *queue, struct zk_session *session);

/* Wakes them all; with `distrust`, also to list again. */
void zk_queues_wake(struct zk *zk, bool distrust);

/* Arranges for all that is due to be done at the end of the turn. */
void zk_flush_soon(struct zk *zk);

/* Gives the arrivals their nodes. */
void zk_join(struct zk_queue *queue);
void zk_join_locate(struct zk_queue *queue, struct zk_roster *roster);

/* Grants the waiters that nothing blocks, and watches what blocks the next. */
void zk_admit(struct zk_queue *queue);
void zk_admit_list(struct zk_queue *queue, struct zk_session *session);
void zk_admit_changed(struct zk *zk, const char *path, bool deleted);

/* place.c, batch.c */

enum zk_stage {
    ZK_NEW,      /* Nothing is on the server. */
    ZK_CREATING, /* Its create is on its way. */
    ZK_UNKNOWN,  /* It may have a node: it is a claim, or its create was interrupted. */
    ZK_SOUGHT,   /* The listing in flight will tell. */
    ZK_WAITING,
    ZK_CLAIMING,
    ZK_HELD,
    ZK_GONE
};

enum zk_ending {
    ZK_STAYS,
    ZK_RELEASED,
    ZK_BUSY,
    ZK_VANISHED,
    ZK_UNCLAIMABLE,
    ZK_OTHER_PERMITS,
    ZK_OUT_OF_SEQUENCE,
    ZK_OUT_OF_NUMBERS,
    ZK_NO_SESSION,
    ZK_NO_ROOM,
    ZK_REFUSED /* With `refusal`. */
};

struct zk_place {
    struct entry *entry;
    struct zk_queue *queue; /* NULL while it is the quiet, uncontended holder. */
    struct zk_session *session;
    struct list in_queue, in_leaving;
    struct list in_chores; /* Or in its session's `postponed` or `gathered`. */
    void **call;           /* At most one is in flight. */
    uint64_t serial;       /* Of its request, then of its release. */
    uint64_t number;       /* 0 until it is known. */
    uint64_t since_ms;
    struct zk_seat seat;
    int32_t version;
    uint32_t opened_at_s;
    int16_t refusal;
    uint16_t path_bytes;
    enum zk_stage stage : 4;
    enum zk_ending ending : 4;
    bool claimed : 1; /* It began as a claim. */
    bool claim_sent : 1;
    bool busy : 1;        /* Gathered, or with a call in flight. */
    bool must_read : 1;   /* Its node may have changed. */
    bool undescribed : 1; /* Its record is out of date. */
    bool revoked : 1;
    bool judged : 1;    /* A listing has shown it. */
    bool urgent : 1;    /* To be judged now, not in its turn. */
    bool announced : 1; /* As queued. */
    bool unsure : 1;    /* An interrupted delete may have taken effect. */
    bool alone : 1;     /* A batch of which it was part has failed. */
    bool replaces_parent : 1;
};

static inline struct zk_place *zk_place_in(struct list *in_queue)
{
    return container_of(in_queue, struct zk_place, in_queue);
}

static inline bool zk_place_is_exclusive_try(const struct zk_place *place)
{
    return place->entry->terms.try_only && !place->seat.shared;
}

void zk_place_open(struct zk *zk, struct entry *entry, bool claim);
void zk_place_wake(struct zk_place *place);
void zk_place_forget(struct zk_place *place);

/* Does its next chore. False if that must wait for its session. */
bool zk_place_work(struct zk_place *place);

/* It is to be taken off the server and closed. The first reason stands. */
void zk_place_end(struct zk_place *place, enum zk_ending ending);

/* The same, when it has no node. */
void zk_place_drop(struct zk_place *place, enum zk_ending ending);
void zk_place_refuse(struct zk_place *place, int refusal);

/* Its node exists. `number` is its czxid, or 0 if that must be read. */
void zk_place_seat(struct zk_place *place, const struct zk_seat *seat, uint64_t number);
void zk_place_grant(struct zk_place *place);
void zk_place_step_aside(struct zk_place *place);

/* Each call for a place is bracketed by these. */
void zk_place_called(struct zk_place *place, void **call);
void zk_place_answered(struct zk_place *place);

char *zk_place_path(char *path, const struct zk_place *place);
struct span zk_place_record(const struct zk_place *place, char text[ZK_RECORD_SIZE]);

/* Creates or deletes the place's node together with the name's own. */
void zk_batch_add(struct zk_place *place);
void zk_batch_flush(struct zk_session *session);

/* job.c, inspect.c, diagnose.c */

struct zk_job {
    struct zk *zk;
    struct list in_jobs;
    struct query *query; /* NULL once it is answered. */
    uint64_t answer_by;
    struct timer limit;
    struct task settle;
    unsigned calls;
    bool started;
    dlock_error failure;
    void (*next)(struct zk_job *job); /* When no call is left. NULL finishes the query. */
    void *state;
    void (*free_state)(void *state);
};

void zk_job_open(struct zk *zk, struct query *query);
void zk_jobs_wake(struct zk *zk);
void zk_jobs_end(struct zk *zk);

/* Each call for a job is bracketed by these. The second is false if the job has failed or ended;
 * it fails it if the reply was interrupted. */
void zk_job_called(struct zk_job *job, void **call);
bool zk_job_answered(struct zk_job *job, const struct zk_reply *reply);

static inline struct zk_link *zk_main_link(const struct zk *zk)
{
    return zk->sessions[0]->link;
}

void zk_inspect(struct zk_job *job);
void zk_diagnose(struct zk_job *job);

/* watch.c */

void zk_watch(struct zk *zk, const char *name, bool on);
void zk_watches_changed(struct zk *zk, const char *path);
void zk_watches_wake(struct zk *zk);
void zk_watches_flush(struct zk *zk);
void zk_watches_free(struct zk *zk);

/* sweep.c */

/* Once a lease, clears up after sessions that ended without doing so themselves. */
void zk_sweep(struct zk *zk);

/* explain.c */

int zk_explain(dlock_error *error, int refusal, const char *path);

/* DLOCK_OK for a release that went well. */
int zk_explain_ending(const struct zk_place *place, dlock_error *error);

/* zookeeper.c */

static inline struct agenda *zk_agenda(const struct zk *zk)
{
    return &zk->backend.world->agenda;
}

/* The path without its last part. */
struct span zk_parent_of(const char *path);

#endif
