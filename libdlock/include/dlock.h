/* dlock: distributed locks on Redis or ZooKeeper.
 *
 * Functions return 0 or a negative dlock_code, and describe a failure in `error` unless that is
 * NULL. An object received through a leading out-parameter belongs to the caller; a returned
 * pointer is borrowed. Every function may be called from any thread. Callbacks run on threads of
 * the library's, and may call it.
 *
 * In a forked child the parent's clients answer DLOCK_CLOSED and its holds are not valid. The child
 * opens a client of its own. */
#ifndef DLOCK_H
#define DLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DLOCK_VERSION "1.0.0"
#define DLOCK_DEFAULT_SOCKET "/run/dlock/agent.sock"

/* The version of the library that is loaded. */
const char *dlock_version(void);

/* Outcomes */

enum dlock_code {
    DLOCK_OK = 0,
    DLOCK_BUSY = -1,        /* Someone else holds the lock. */
    DLOCK_UNAVAILABLE = -2, /* The agent or server cannot answer, or a grace period runs. */
    DLOCK_LOST = -3,
    DLOCK_CANCELLED = -4,
    DLOCK_INVALID = -5,
    DLOCK_UNSUPPORTED = -6,
    DLOCK_DENIED = -7,
    DLOCK_LIMIT = -8, /* A stated limit, or memory. */
    DLOCK_CLOSED = -9
};

typedef struct dlock_error {
    int code;
    uint32_t retry_after_ms; /* With DLOCK_UNAVAILABLE: how much longer a grace period runs. */
    char message[504];       /* The cause and the remedy, on one printable line. */
} dlock_error;

/* "BUSY" for DLOCK_BUSY, and so on. */
const char *dlock_code_name(int code);

/* Clients */

typedef struct dlock_client dlock_client;

enum dlock_log_level { DLOCK_LOG_INFO = 0, DLOCK_LOG_WARNING = 1, DLOCK_LOG_ERROR = 2 };

/* Gets one printable line an event. Unlike other callbacks, it must not block or call dlock. */
typedef void (*dlock_log_fn)(void *context, enum dlock_log_level level, const char *line);

typedef struct dlock_client_options {
    size_t size; /* sizeof(dlock_client_options) */
    dlock_log_fn log;
    void *log_context;
} dlock_client_options;

/* Opens a client of an agent (unix://) or straight of a server. A NULL or empty `url` means
 * $DLOCK_URL, or else the default socket. `options` may be NULL. Does not wait for a connection. */
int dlock_open(dlock_client **client, const char *url, const dlock_client_options *options,
               dlock_error *error);

/* Releases every hold and ends calls, now and later, with DLOCK_CLOSED. Blocks for up to 3 s while
 * a server confirms the releases. */
void dlock_shutdown(dlock_client *client);

/* dlock_shutdown, then frees the client. Calls in flight are safe, but none may begin afterwards.
 * Holds and watches still need their own free. */
void dlock_close(dlock_client *client);

/* Acquiring */

typedef struct dlock_hold dlock_hold;

#define DLOCK_WAIT_FOREVER (-1)

enum dlock_flag {
    DLOCK_SHARED = 1 << 0,
    DLOCK_FAIR = 1 << 1,
    /* The thread that has the hold may acquire it again. */
    DLOCK_REENTRANT = 1 << 2,
    /* The hold is not this thread's, so the thread may wait for the same name again. Without it,
     * that is DLOCK_INVALID rather than a deadlock. Asynchronous holds are always detached. */
    DLOCK_DETACHED = 1 << 3
};

typedef struct dlock_options {
    size_t size;         /* sizeof(dlock_options) */
    int64_t wait_ms;     /* Bounds the whole call. 0 is a try. */
    const char *backend; /* One of an agent's back ends; NULL for its first. */
    uint32_t flags;      /* dlock_flag */
    uint32_t permits;    /* A semaphore with this many permits. */
    uint64_t min_hold_ms;
    uint64_t max_hold_ms;
    const char *note; /* Text that others can read. */
} dlock_options;

/* clang-format off */
#define DLOCK_OPTIONS_INIT {sizeof(dlock_options), DLOCK_WAIT_FOREVER, NULL, 0, 0, 0, 0, NULL}
/* clang-format on */

/* Blocks until the lock is granted or the wait is over. NULL `options` are DLOCK_OPTIONS_INIT. */
int dlock_acquire(dlock_hold **hold, dlock_client *client, const char *name,
                  const dlock_options *options, dlock_error *error);

/* The same with no wait for a holder, and at most 3 s for the back end. */
int dlock_try_acquire(dlock_hold **hold, dlock_client *client, const char *name,
                      const dlock_options *options, dlock_error *error);

/* Takes all the names or none, in an order that cannot deadlock. */
int dlock_acquire_all(dlock_hold **hold, dlock_client *client, const char *const *names,
                      size_t count, const dlock_options *options, dlock_error *error);

/* `outcome->code` is DLOCK_OK on success. Both pointers are good until the callback returns, even
 * if the hold is freed meanwhile. */
typedef void (*dlock_hold_fn)(void *context, dlock_hold *hold, const dlock_error *outcome);

/* Starts dlock_acquire_all and returns a hold that is still waiting. If it returns 0, `done` (which
 * may be NULL) is called exactly once. */
int dlock_acquire_async(dlock_hold **hold, dlock_client *client, const char *const *names,
                        size_t count, const dlock_options *options, dlock_hold_fn done,
                        void *context, dlock_error *error);

/* Blocks until an asynchronous acquire has its outcome, and returns that. */
int dlock_hold_wait(dlock_hold *hold, dlock_error *error);

/* Ends a waiting acquire with DLOCK_CANCELLED. False if it already has an outcome. */
bool dlock_cancel(dlock_hold *hold);

/* Holding */

/* The fencing token; 0 before the grant. */
uint64_t dlock_hold_token(const dlock_hold *hold);

/* The token of the name at `index` of dlock_acquire_all. */
uint64_t dlock_hold_token_at(const dlock_hold *hold, size_t index);

bool dlock_hold_valid(dlock_hold *hold);

/* How long the hold stays valid if it is never extended again; 0 if it is not valid. */
uint64_t dlock_hold_remaining_ms(dlock_hold *hold);

/* How long after its loss notice the lock can pass to someone else: a fifth of a lease. */
uint64_t dlock_hold_margin_ms(const dlock_hold *hold);

/* Blocks until the hold is lost (true, with the cause in `cause`), or until it is released or the
 * wait is over (false). */
bool dlock_hold_wait_lost(dlock_hold *hold, int64_t wait_ms, dlock_error *cause);

/* Has `lost` called once if the hold is, or already was, lost. Replaces an earlier callback. A slow
 * callback does not delay those of other holds. */
void dlock_hold_on_lost(dlock_hold *hold, dlock_hold_fn lost, void *context);

/* Releasing */

/* Ends the hold and waits for the server to confirm. DLOCK_LOST: it had been lost.
 * DLOCK_UNAVAILABLE: it was valid to its end, and frees itself within a lease. A second release
 * does nothing, and releasing a hold that still waits cancels it. */
int dlock_release(dlock_hold *hold, dlock_error *error);

/* Does not wait, so a try from another host may still find the lock held. */
int dlock_release_unconfirmed(dlock_hold *hold, dlock_error *error);

/* If it returns 0, `done` is called exactly once with dlock_release's outcome. */
int dlock_release_async(dlock_hold *hold, dlock_hold_fn done, void *context, dlock_error *error);

/* Releases the hold, unconfirmed, if that is still to do, and frees it. Waits for its loss callback
 * if that is running on another thread. */
void dlock_hold_free(dlock_hold *hold);

/* Looking inside. The library allocates these structs and may add fields at their ends. */

typedef struct dlock_party {
    const char *host;
    const char *command;
    const char *note;
    uint64_t token;  /* 0 for a waiter, and for a holder that is not dlock. */
    uint64_t age_ms; /* Since the grant; for a waiter, since it joined the queue. */
    uint64_t min_hold_left_ms;
    uint32_t pid;
    uint32_t permits;
    uint32_t queued; /* Further callers that wait behind this one on its host. */
    bool shared;
    bool broken;   /* dlock_break has marked it. */
    bool released; /* The holder is gone, and only min_hold keeps the name taken. */
    const struct dlock_party *next;
} dlock_party;

typedef struct dlock_lock {
    const char *name;
    const dlock_party *holders; /* The first 1,000. */
    const dlock_party *waiters; /* The first 100. */
    uint64_t holder_count;
    uint64_t waiter_count;
    const struct dlock_lock *next;
} dlock_lock;

enum dlock_severity { DLOCK_FINDING_OK = 0, DLOCK_FINDING_WARNING = 1, DLOCK_FINDING_PROBLEM = 2 };

typedef struct dlock_finding {
    const char *backend;
    enum dlock_severity severity;
    const char *text;
    const char *remedy; /* May be empty. */
    const struct dlock_finding *next;
} dlock_finding;

typedef struct dlock_report {
    const dlock_lock *locks;
    const dlock_finding *findings;
    const char *cursor; /* For the next dlock_list; NULL on the last page. */
    uint32_t grace_ms;  /* How much longer a grace period runs. */
} dlock_report;

void dlock_report_free(dlock_report *report);

/* Reports exactly one lock, which may have no holder. This call and those below block for up to 3
 * s, and take NULL for the first back end. */
int dlock_inspect(dlock_report **report, dlock_client *client, const char *backend,
                  const char *name, dlock_error *error);

/* One page of the locks in use whose names start with `prefix`, in no order. Begin with a NULL
 * cursor. A page may be empty before the last, and a lock may come twice. */
int dlock_list(dlock_report **report, dlock_client *client, const char *backend, const char *prefix,
               const char *cursor, dlock_error *error);

/* Makes the hold with `token`, or every hold if that is 0, lost. Its holder is told before anyone
 * else is granted the lock. `broken` may be NULL. */
int dlock_break(uint32_t *broken, dlock_client *client, const char *backend, const char *name,
                uint64_t token, const char *reason, dlock_error *error);

/* Checks a back end's set-up; NULL checks them all. */
int dlock_diagnose(dlock_report **report, dlock_client *client, const char *backend,
                   dlock_error *error);

/* Succeeds if the agent answers at all. */
int dlock_ping(dlock_client *client, dlock_error *error);

/* Succeeds as soon as the back end (NULL: every one) can grant locks. `wait_ms` is as in an
 * acquire. */
int dlock_wait_ready(dlock_client *client, const char *backend, int64_t wait_ms,
                     dlock_error *error);

typedef struct dlock_watch dlock_watch;

int dlock_watch_open(dlock_watch **watch, dlock_client *client, const char *backend,
                     const char *name, dlock_error *error);

/* Gives the lock's state at first, and then blocks until its holders differ from those last given.
 * DLOCK_BUSY if they stay the same for `wait_ms`. A slow reader gets only the latest state. */
int dlock_watch_next(dlock_report **report, dlock_watch *watch, int64_t wait_ms,
                     dlock_error *error);

/* No dlock_watch_next may be running: end one with dlock_shutdown, or give it a wait. */
void dlock_watch_free(dlock_watch *watch);

/* Reads "250ms", "10s", "1m30s", "2h", "1d" or a number of seconds, rounding up to milliseconds. */
int dlock_duration_parse(uint64_t *ms, const char *text, dlock_error *error);

#ifdef __cplusplus
}
#endif

#endif
