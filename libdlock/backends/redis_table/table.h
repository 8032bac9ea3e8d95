/* The insides of the table back end.
 *
 *   redis_table.c  the back end's ops, and which table has which name
 *   place.c        what each entry still has to say to the server, and what it is told
 *   call.c         batches of that, in flight to the script, and sending them again after a loss
 *   tenure.c       a table's epoch, lease and grace period
 *   news.c         grants and revocations that others publish
 *   vigil.c        looking again at names that are waited for or watched
 *   question.c     operators' queries; findings.c judges a diagnosis
 *
 * tests/model/README.md names the rules that keep two holders apart. */
#ifndef DLOCK_BACKENDS_REDIS_TABLE_TABLE_H
#define DLOCK_BACKENDS_REDIS_TABLE_TABLE_H

#include "backends/redis/topology.h"
#include "backends/shortage.h"
#include "core/lease.h"
#include "core/query.h"

enum {
    CLUSTER_TABLES = 16,
    BATCH_MAX = 128,
    CALLS_MAX = 8,
    LEASE_ID_SIZE = 16,
    KEY_SIZE = 96,
    HEADER_SIZE = 256
};

/* The script's operations. */
enum op_kind {
    OP_ACQUIRE = 'a',
    OP_TRY = 't',
    OP_REQUEST = 'A', /* With terms. */
    OP_RELEASE = 'r',
    OP_VACATE = 'R', /* A release that leaves min_hold standing. */
    OP_CLAIM = 'c',
    OP_DESCRIBE = 'd',
    OP_CHECK = 'k',
    OP_WATCH = 'w'
};

/* What the script says of an operation, with up to two numbers. It is silent on one that its fast
 * path granted or released. */
enum verdict_kind {
    VERDICT_GRANTED = 'g', /* The number, and whether it is revoked. */
    VERDICT_QUEUED = 'q',  /* How soon to look again. */
    VERDICT_CHECKED = 'k', /* The same, and when the holders last changed. */
    VERDICT_DONE = 'o',    /* Whether the lock needs more work. */
    VERDICT_LOST = 'l',    /* The same. */
    VERDICT_BUSY = 'b',
    VERDICT_PERMITS = 'p', /* Those that the others asked for. */
    VERDICT_FULL = 'm',
    VERDICT_AGAIN = 'a',
    VERDICT_UNVOUCHED = 'v' /* Ask again after a poll, which may free the lock. */
};

struct verdict {
    enum verdict_kind kind;
    uint64_t first, second;
};

/* The script's reply, unless the fast path did it all. */
enum reply_part {
    REPLY_STATUS, /* ok, epoch, order, gone, conflict; or, with only a header, format and blind. */
    REPLY_HEADER,
    REPLY_EPOCH,
    REPLY_NOW,
    REPLY_GRACE,
    REPLY_CAUSE,
    REPLY_FLAGS, /* v: a poll would help; s: sweep on. */
    REPLY_NUMBER,
    REPLY_VERDICTS,
    REPLY_NEWS,
    REPLY_POSTED,
    REPLY_ANSWER
};

enum action { ACTION_NONE, ACTION_PEEK, ACTION_OPEN, ACTION_RENEW, ACTION_SWEEP, ACTION_CLOSE };

/* An entry's state. It is small, since an engine may hold hundreds of thousands. */
struct place {
    struct entry *entry;
    struct table *table;
    struct list link;      /* In a list of work. */
    struct waiter *waiter; /* While the server has it queued. */
    uint32_t sent;         /* Requests or claims that may have run. */
    uint16_t in_flight;
    bool granted : 1, releasing : 1, asking : 1;
    bool wants_ask : 1, wants_claim : 1, wants_describe : 1;
    bool unclaimed : 1;        /* It was granted in an earlier epoch. */
    bool release_in_doubt : 1; /* A release has gone unanswered. */
};

struct op {
    enum op_kind kind;
    struct place *place; /* NULL once the entry has closed. */
    struct vigil *vigil;
};

/* The right to renew. Under Sentinel and Cluster it comes from a poll. */
struct vouch {
    uint64_t asked_at;    /* The new deadline counts from here. */
    uint64_t server_time; /* Read before the poll. */
    uint64_t reign;       /* The configuration epoch under which the poll named the server. */
};

struct call {
    enum action action;
    struct vouch vouch;
    uint64_t sent_at, turn;
    size_t count;
    struct op ops[BATCH_MAX];
};

/* One lease on the server, which lasts for at most one epoch. */
struct tenure {
    char turn_field[1 + LEASE_ID_SIZE + 1]; /* "q", then its id. */
    bool opened;
    uint64_t first_open_at;
    uint64_t deadline; /* Confirmed by the server, but good only once all holds are claimed. */
    uint64_t turn, known_turn;
    uint64_t heard, posted, posted_at_renewal;
};

struct table {
    struct redis_table *owner;
    char key[KEY_SIZE];
    unsigned slot;
    struct lease lease;
    struct tenure tenure;

    /* What the server last said. */
    char header[HEADER_SIZE], epoch[64], grace_cause[16];
    uint64_t server_time, highest_number;
    bool in_grace;
    struct timer grace_end;
    dlock_error trouble;

    struct map waiters; /* By entry id. */
    size_t unclaimed;
    /* Work: claims and releases go first. */
    struct list urgent, requests, unvouched, withdrawn, checks;
    struct list vigils;
    bool wants_renewal, wants_peek, wants_sweep, wants_close, ended;
    struct task flush;
    struct timer pause, sweep;
    unsigned failures;

    struct redis_poll poll;
    struct vouch polled;

    struct redis_conn *conn; /* Of the calls in flight. */
    bool chained;            /* The server has run every turn so far, or will. */
    bool importing;          /* The table has moved ahead of its slot. */
    size_t first_call, call_count;
    struct call calls[CALLS_MAX];

    struct redis_channel channel;
    char channel_name[KEY_SIZE + 1 + LEASE_ID_SIZE];
    bool listening;
    struct timer mail;
};

struct redis_table {
    struct backend backend;
    struct redis_site site;
    struct redis_topology *topology;
    struct redis_script script;
    struct redis_command command;
    char settings[48];
    bool polls;

    struct table *tables; /* None until the topology's shape is known. */
    size_t table_count, tables_in_grace;
    struct list unplaced;
    struct map vigils;
    struct list questions;
    struct shortage shortage;
    size_t questions_in_flight;
    bool stopping;
    struct task place_task, question_task, stop_task;
};

static inline struct agenda *owner_agenda(const struct redis_table *owner)
{
    return &owner->backend.world->agenda;
}

static inline struct agenda *table_agenda(const struct table *table)
{
    return owner_agenda(table->owner);
}

static inline const char *table_lease_id(const struct table *table)
{
    return table->tenure.turn_field + 1;
}

static inline struct call *table_call(struct table *table, size_t index)
{
    return &table->calls[(table->first_call + index) % CALLS_MAX];
}

/* Whether waiting will not help. */
static inline bool is_refusal(const dlock_error *error)
{
    return error->code != DLOCK_OK && error->code != DLOCK_UNAVAILABLE;
}

/* redis_table.c */

/* NULL until there are tables. */
struct table *table_for(struct redis_table *owner, const char *name);

/* The table has nothing more to do before the back end stops. */
void table_end(struct table *table);

/* place.c */

void place_join(struct table *table, struct place *place);
void place_enqueue(struct place *place);
void place_release(struct place *place);
void place_ask_again(struct place *place);
void place_grant(struct place *place, uint64_t number);

/* Drops every reference to it. */
void place_detach(struct place *place);
void place_close(struct place *place, const dlock_error *outcome);

/* Moves work into a call's batch. */
void places_fill(struct table *table, struct call *call);
void place_add_argument(struct redis_command *command, const struct op *op);
void place_take_verdict(struct op *op, struct verdict verdict);

/* The op's answer will not come. Returns its place, which wants to send it again. */
struct place *place_retract(struct op *op, bool may_have_run);

/* Under a new epoch, holders claim and waiters ask again. */
void places_restart(struct table *table);

/* Fails the requests in the list that no server can have seen. */
void places_refuse(struct list *places, const dlock_error *refusal);

/* call.c */

void table_flush_soon(struct table *table);

/* Sends what is ready. `vouch` is NULL unless a poll has just named the table's server. */
void table_flush(struct table *table, const struct vouch *vouch);

/* Gives up on the calls in flight, and puts their work back. */
void table_retract_calls(struct table *table);

/* Where the next command goes, which must follow at once. NULL if nowhere. */
struct redis_conn *table_route(struct table *table);

/* Takes note of an error reply, and says whether it only sends the command elsewhere or later. */
enum redis_detour table_detour(struct table *table, struct redis_conn *from,
                               const redisReply *reply);

/* Starts the owner's command with the script's arguments up to the operations. */
void table_begin_command(struct table *table, const char *after, uint64_t turn, const char *kinds,
                         const char *control);

/* Explains a reply that is an error, or whose status is not one of the passing ones. */
int table_explain(struct redis_table *owner, const char *server, const redisReply *reply,
                  dlock_error *error);

/* tenure.c */

/* Takes a new lease id, which voids all that was said under the last. */
void tenure_begin(struct table *table);
void tenure_renew_soon(struct table *table);

/* Gives up a lease that was never confirmed in time. False if it has. */
bool tenure_prepare(struct table *table);

/* Starts a poll if a renewal needs one. */
void tenure_poll(struct table *table);

/* Reads what any full reply says of the table. Returns whether a new epoch has begun. */
bool tenure_observe(struct table *table, const redisReply *reply);

/* Extends the lease as far as the server has confirmed, if every hold has its entry. */
void tenure_extend(struct table *table);
int tenure_obstacle(struct table *table, dlock_error *error);

/* news.c */

void news_listen(struct table *table);
void news_stop(struct table *table);
void news_read(struct table *table, struct span lines);

/* The server has published this many messages for the lease. */
void news_expect(struct table *table, uint64_t posted);

/* Polls for news for as long as there are waiters and no channel. */
void news_poll_if_deaf(struct table *table);

/* vigil.c */

/* False if out of memory. */
bool vigil_join(struct place *place, uint64_t patience);
void vigil_leave(struct place *place);

/* The entry with this id, if it is queued or its request is in flight. */
struct place *vigil_find_waiter(struct table *table, struct span id);

/* The first waiter had a grant that it was not told of, so those behind it may have one too. */
void vigil_ask_more(struct place *place);

/* Has the script go on with work that it left unfinished. */
void vigil_follow_up(struct table *table, const char *name);
void vigil_watch(struct redis_table *owner, const char *name, bool on);
void vigils_fill(struct table *table, struct call *call);
const char *vigil_name(const struct vigil *vigil);

/* `verdict` is NULL if the op's answer will not come. */
void vigil_take_verdict(struct op *op, const struct verdict *verdict);

/* News may have been missed: look at every name again. */
void vigils_refresh(struct table *table);
void vigils_place(struct redis_table *owner);
void vigils_free(struct redis_table *owner);

/* question.c */

void question_start(struct redis_table *owner, struct query *query);
void questions_send_soon(struct redis_table *owner);
void questions_end(struct redis_table *owner);

/* findings.c */

/* `answer` is the script's. */
void findings_add(struct redis_table *owner, struct query *query, const redisReply *answer,
                  bool evicts);

#endif
