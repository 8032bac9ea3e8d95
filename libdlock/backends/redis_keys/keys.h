/* The insides of the key-per-lock back end. It asks its voters in parallel and goes by a majority:
 * Redlock has a voter for each server, and the other layouts are the case of a single voter.
 *
 *   redis_keys.c  the back end's ops
 *   place.c       one entry's life, decided by the voters' verdicts
 *   voter.c       batches of operations for one voter, and sending them again after a loss
 *   renewal.c     renewing every key, which is what extends the lease
 *   vigil.c       when a waiter asks again
 *   question.c    operators' queries
 *   names.c       the names of keys and channels
 *   ../redlock    which of several voters may be counted */
#ifndef DLOCK_BACKENDS_REDIS_KEYS_KEYS_H
#define DLOCK_BACKENDS_REDIS_KEYS_KEYS_H

#include "backends/redis/topology.h"
#include "backends/shortage.h"
#include "core/lease.h"
#include "core/query.h"

enum { ENGINE_ID_SIZE = 16, RUN_ID_SIZE = 40, CHANNEL_PREFIX_SIZE = 80 };

enum keys_mode {
    MODE_ALONE = 'k', /* Taking a key gives it its number. */
    MODE_HALF = 'h',
    MODE_REDLOCK = 'q',
    MODE_UNSAFE_REDLOCK = 'u'
};

enum key_op {
    KEY_TAKE = 't',
    KEY_STORE = 's',   /* Its number and description. This renews it too. */
    KEY_RESTORE = 'S', /* The same, and creates it if the name is free. */
    KEY_CLAIM = 'c',
    KEY_RENEW = 'n',
    KEY_UNDO = 'u', /* A release that wakes nobody. */
    KEY_RELEASE = 'r'
};

/* In the script's reply, each is followed by a detail. */
enum key_verdict {
    KEY_UNHEARD,
    KEY_OURS, /* For a take, the number. */
    KEY_CREATED,
    KEY_REVOKED, /* Still ours. The reason. */
    KEY_MISSING,
    KEY_HELD,      /* By another entry. For a take, the milliseconds left, as for the next two. */
    KEY_CONTESTED, /* Another entry has it, but no number yet. */
    KEY_FOREIGN,
    KEY_FAILED /* The server's error. */
};

enum keys_reply { KEYS_STATUS, KEYS_RUN, KEYS_UPTIME, KEYS_LONGEST_LEASE, KEYS_VERDICTS };

enum key_phase {
    PHASE_WAITING,
    PHASE_TAKING,
    PHASE_STAMPING, /* The keys are ours, and the number is being stored. */
    PHASE_CLAIMING,
    PHASE_HELD,
    PHASE_RELEASING,
    PHASE_DROPPED /* Its keys are left to expire. */
};

/* A place's standing with one voter. What it sends next follows from the place's phase. */
struct ballot {
    struct list link; /* In a queue of the voter's. */
    struct key_place *place;
    uint64_t fresh_at; /* The key is ours for a lease from this time; 0 if not known. */
    uint8_t verdict;   /* The last in this phase. */
    bool touched;      /* The server may have the key. */
    bool doubted;      /* A call that would create the key may still be on its way. */
    bool repeated;     /* A release may have run already. */
    bool outdated;     /* The stored record is. */
    bool was_missing;  /* During this renewal. */
    bool importing;
};

/* It outlives its entry for as long as a voter has something to send or hear about it. */
struct key_place {
    struct keys *keys;
    struct entry *entry; /* NULL once closed. */
    struct key_vigil *vigil;
    struct timer timer;
    struct list link; /* In `renewed` or `unrenewed`. */
    uint64_t number;
    uint64_t fresh_at; /* As a ballot's, for a majority. */
    uint64_t since;    /* When the phase began. */
    uint32_t round, attempt, references;
    uint8_t phase, failures;
    bool granted, woken;
    char id[ENTRY_ID_SIZE + 1];
    char *name;
    struct ballot ballots[];
};

/* An operation that was sent. */
struct sent_op {
    struct ballot *ballot;
    uint32_t round;
    uint8_t phase, kind;
};

struct voter {
    struct keys *keys;
    struct address address;
    struct redis_site site;
    struct redis_topology *topology;
    dlock_error trouble; /* Of its last call. */

    struct list urgent, renewals, stalled;
    struct list calls;
    size_t in_flight[2]; /* Operations from `urgent`, and from `renewals`. */
    uint64_t generation;
    uint64_t heard_at; /* When the last call that it answered was sent. */
    bool wants_ping, ping_stalled;
    unsigned pings, failures;
    struct task flush;
    struct timer pause;

    /* For Redlock. */
    char run_id[RUN_ID_SIZE + 1];
    uint64_t seen_at, uptime; /* At that time it had been up for at least so long. */
    bool misfit;              /* `trouble` says why it does not belong in the set. */
};

struct keys {
    struct backend backend;
    const struct address *address;
    enum keys_mode mode;
    bool hashes;
    char id[ENGINE_ID_SIZE + 1];
    char channel_prefix[CHANNEL_PREFIX_SIZE];
    struct redis_script operate, look;
    struct redis_command command;
    uint32_t *slot_tags;
    uint64_t highest_number;
    uint64_t round_trip; /* Of the last take that a majority answered. */
    struct key_place *last_released;
    uint64_t last_held_for;
    size_t vigil_count;

    struct lease lease;
    struct list renewed, unrenewed;
    uint64_t renewing_from;  /* When the renewal under way began; 0 if there is none. */
    uint64_t confirmed_from; /* The same for the last that succeeded. */
    bool renewal_due;
    struct task renewal_check;
    struct timer last_call;

    struct list questions;
    struct task question_task;
    struct shortage shortage;
    bool stopping;
    struct task stop_task;

    uint64_t longest_lease, longest_lease_until; /* Of other Redlock engines. */
    size_t voter_count, majority;
    struct voter voters[];
};

static inline struct agenda *keys_agenda(const struct keys *keys)
{
    return &keys->backend.world->agenda;
}

static inline uint64_t keys_now(const struct keys *keys)
{
    return keys_agenda(keys)->now;
}

static inline bool keys_by_majority(const struct keys *keys)
{
    return keys->voter_count > 1;
}

/* Until when holders may rely on keys that were fresh at this time. */
static inline uint64_t keys_valid_until(const struct keys *keys, uint64_t fresh_at)
{
    return fresh_at + keys->backend.lease_us - backend_margin(&keys->backend);
}

static inline bool voter_in_cluster(const struct voter *voter)
{
    return redis_topology_shape(voter->topology) == REDIS_CLUSTER;
}

static inline struct voter *ballot_voter(const struct ballot *ballot)
{
    return &ballot->place->keys->voters[ballot - ballot->place->ballots];
}

/* redis_keys.c */

/* A voter has less work than it had. */
void keys_check_stop(struct keys *keys);

/* place.c */

/* NULL if out of memory. */
struct key_place *key_place_new(struct keys *keys, struct entry *entry);
void key_place_put(struct key_place *place);
void key_place_take(struct key_place *place);
void key_place_claim(struct key_place *place);
void key_place_stamp(struct key_place *place, uint64_t number);
void key_place_release(struct key_place *place);

/* Parts from its entry without a word, and leaves its keys to expire. */
void key_place_forget(struct key_place *place);
void key_place_lose(struct key_place *place, const char *reason);
void key_place_hear(const struct sent_op *op, uint64_t sent_at, enum key_verdict verdict,
                    const redisReply *detail);

/* The op did not succeed. Returns whether to send it again. */
bool key_place_fail(const struct sent_op *op, const dlock_error *error);

/* voter.c */

bool voter_open(struct voter *voter, struct keys *keys, struct io *io, size_t index);
void voter_close(struct voter *voter);
void voter_ping(struct voter *voter);

/* Whether it has nothing left to send or hear, or no way to. */
bool voter_idle(const struct voter *voter);

/* Why it cannot be asked about the name (NULL: some name), if so. */
int voter_obstacle(struct voter *voter, const char *name, dlock_error *error);

/* A queued ballot keeps its place alive. */
void ballot_send(struct ballot *ballot);
void ballot_withdraw(struct ballot *ballot);

/* renewal.c */

void renewal_start(struct keys *keys);
void renewal_check_soon(struct keys *keys);

/* A held place has joined, or has become fresher. */
void renewal_note(struct key_place *place);
void renewal_stop(struct keys *keys);

/* vigil.c */

/* Asks again when the key is released, or may have been. `blocker` is the verdict that refused it,
 * and `left` how long that key has to live, or 0. */
void key_vigil_wait(struct key_place *place, enum key_verdict blocker, uint64_t left);

/* Lets others have a turn at a lock that this engine has just released. */
void key_vigil_rest(struct key_place *place, uint64_t held_for);
void key_vigil_end(struct key_place *place);

/* question.c */

void keys_ask(struct keys *keys, struct query *query);
void keys_end_questions(struct keys *keys);

/* names.c */

void keys_name_channels(struct keys *keys);

/* `out` has room for CHANNEL_PREFIX_SIZE + NAME_SIZE_MAX bytes. */
struct span keys_channel(const struct keys *keys, const char *name, char *out);
bool keys_name_reserved(const struct keys *keys, const char *name);

/* The slot of a lock's key, in a Cluster. */
unsigned keys_slot(const struct voter *voter, const char *name);

/* Adds the counter's key and the others to the command; there are keys_own_count of them. */
void keys_add_own(struct voter *voter, unsigned slot);
size_t keys_own_count(const struct keys *keys);

/* Adds the first argument of both scripts. */
void keys_add_settings(struct voter *voter);

#endif
