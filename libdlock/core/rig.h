/* For tests: an engine whose clock, back end and clients are all worked by hand. */
#ifndef DLOCK_CORE_RIG_H
#define DLOCK_CORE_RIG_H

#include "core/hold.h"
#include "core/lease.h"
#include "core/testing.h"

#define RIG_LEASE (10 * SECOND)
#define RIG_MARGIN (RIG_LEASE / 5)
#define RIG_VALIDITY (RIG_LEASE - RIG_MARGIN)

enum { RIG_ENTRIES = 600, RIG_IDS = 5000, RIG_CLIENTS = 3 };

/* What the back end has been asked about one entry. */
struct asked {
    struct entry *entry; /* NULL once it is closed. */
    bool claimed, released;
    int descriptions;
};

/* What a client has been told about one request. */
struct told {
    uint64_t token, valid_until, limit;
    char ticket[TICKET_SIZE(2)];
    size_t ticket_size;
    int failure;
    bool done, lost;
};

struct rig_client {
    struct session session;
    bool closed;
    uint64_t deadline;
    struct told told[RIG_IDS];
};

extern struct rig {
    struct world world;
    struct engine engine;
    struct backend backend;
    struct lease lease;
    int obstacle, renewals, abandons;
    struct asked asked[RIG_ENTRIES];
    size_t asked_count;
    struct list queries; /* Unanswered, oldest first. */
    struct rig_client clients[RIG_CLIENTS];
} rig;

/* Starts with a lease that has just been confirmed, and clients whose clocks equal the engine's. */
int rig_set_up(void **state);
int rig_tear_down(void **state);

#define rig_test(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

uint64_t rig_now(void);
void rig_pass(uint64_t duration);
void rig_confirm(void);

/* `order` gets the name "a" and an endless wait unless it has its own, or RIG_TRY. */
#define RIG_TRY INT64_MIN
#define RIG_PLAIN ((struct order){0})
struct told *rig_acquire(size_t client, uint64_t id, struct order order);
int rig_claim(size_t client, uint64_t id, const struct told *hold, uint32_t attempt);
int rig_release(size_t client, uint64_t id);
void rig_close(size_t client, enum request_end why);

void rig_grant(size_t entry, uint64_t number);
void rig_close_entry(size_t entry, int code);

#endif
