/* The Redis table's lease, claim and grace protocol, for one exclusive lock.
 *
 * A broken promise involves two holds, so the model follows two: engine 0 gets the earlier one, and any other engine
 * (a rival) the later. Every time is a countdown in ticks, which keeps the state finite with no bound on time, faults
 * or retries. README.md states the rules and argues for each abstraction. */

#ifndef ENGINES
#define ENGINES 2
#endif
#ifndef SERVERS
#define SERVERS 2 /* 1: a single address, where there are no polls and a replaced primary takes no calls */
#endif
#ifndef LEASE
#define LEASE 3 /* in ticks; one tick stands for the margin, a fifth of a lease */
#endif
#ifndef LATE
#define LATE 1 /* messages delayed at one time: 0, 1 or 2 */
#endif
#ifndef RESTARTS
#define RESTARTS 1 /* 1: the holder's agent restarts, any number of times */
#endif
#ifndef RETURNS
#define RETURNS 1 /* 1: a server may be named again with no new run, which makes for over twice the states */
#endif
#ifndef SHORTER_LEASE
#define SHORTER_LEASE 0 /* 1: a restarted agent may have a shorter lease */
#endif
#ifndef TOKENS
#define TOKENS 0 /* 1: check P2 instead of P1 and P3, with one server's clock ahead by just under a lease */
#endif
#ifndef VANISHING
#define VANISHING 0 /* 1: an entry of an earlier run may go at any time, whoever's release removes it */
#endif
#ifndef WITNESS
#define WITNESS 0 /* 1: fail once a claimed hold has ended and a rival has the lock, to show that this can happen */
#endif

#define SINGLE_ADDRESS (SERVERS == 1)
#if LATE > 1
#define SLOTS LATE
#else
#define SLOTS 1
#endif

/* -DWITHOUT=NAME removes one rule. */
#define GRACE 1
#define ONE_REIGN 2
#define EPOCH_CHECK 3
#define POLL 4
#define POLL_FIRST 5
#define VOUCHED_GRACE_START 6
#define VOUCHED_GRACE_END 7
#define VOUCHED_EXPIRY 8
#define MARGIN 9
#define DEADLINE_FROM_ASKING 10
#define CURRENT_LEASE_ONLY 11
#define CLAIM_BEFORE_EXTENDING 12
#define CLAIM_IN_TIME 13
#define CLAIM_COVERS_DEADLINE 14
#define RISING_ATTEMPT 15
#define ONE_LEASE_AN_ATTEMPT 16
#define OWNER_CHECK 17
#define QUIET_STOP 18
#define COUNTER_FLOOR 19
#define FLOOR_FROM_GRACE_START 20
#define GIVE_UP_LEASE 21
#ifndef WITHOUT
#define WITHOUT 0
#endif
#define RULE(name) (WITHOUT != name)

/* Lease e is engine e's current one. An abandoned lease is renamed, and kept while something refers to it. */
#define LEASES (2 * ENGINES + SERVERS + SLOTS + 1)
#define FREE 255      /* owner of no entry */
#define OLD_EPOCH 254 /* owner of an entry that survived from an earlier run */
#define NOWHERE 255

/* A lease's `left` and a table's `grace` count down to DUE. */
#define GONE 0
#define DUE 1
#define PENDING (DUE + LEASE + 1)

/* A reign is one unbroken time for which the majority names a server. */
#define LATEST 0
#define EARLIER 1
#define UNPOLLED 2

/* Grant numbers are clock readings relative to true time, which is LEASE; 0 is too old to compare. */
#define CLOCK(s) (LEASE + (s == fast_server -> LEASE - 1 : 0))

mtype = { ACQUIRE, CLAIM, RELEASE, REQUEST, ANSWER, NOT_YET, ATTACHED, UNCLAIMED, OVER };

typedef Table {
    byte grace;
    byte owner = FREE;
    byte attempt;
    byte counter;
    byte reign;  /* of the epoch's first poll */
    bit ticketed /* the entry is the one that the holder's ticket names */
};

typedef Lease {
    byte server = NOWHERE;
    byte left
};

typedef Engine {
    byte valid; /* until its deadline */
    bit stale   /* its epoch is no longer the table's */
};

/* One script call, then its answer: an optional renewal and an optional operation on the entry. */
typedef Call {
    mtype phase;
    mtype entry_op;
    byte engine;
    byte lease;
    byte span;    /* the length of the lease */
    byte valid;   /* the deadline that an answer would give */
    byte cover;   /* how long the entry must stay: the hold's deadline plus the margin */
    byte attempt;
    byte number;
    bit same_run; /* granted later in the run that granted the first hold, so the counter breaks a tie */
    bit renews;   /* or opens: any renewal may be a retried open, which creates a missing lease */
    bit stale;
    bit polled;
    bit reign;
    bit grace_due; /* what the server time that the poll vouches for had reached */
    bit owner_due
};

Table table[SERVERS];
Lease leases[LEASES];
Engine engines[ENGINES];
Call late[SLOTS + 1]; /* the last slot holds the call being handled, and is empty between steps */
#define call late[SLOTS]
#define NAMED(s) (s == 0) /* by the majority; a failover renumbers the servers */
byte fast_server = (TOKENS -> 0 : NOWHERE);

mtype hold = NOT_YET;
byte cover; /* until the hold's deadline plus the margin */
byte attempt;
byte holder_span = LEASE;
byte token;
byte token_server = NOWHERE;
bit rival_granted;
bit claimed;
#define HOLD_VALID (cover > 1)

byte pick;
hidden byte i, j, used;

inline count_down(timer, floor) {
    timer = (timer > floor -> timer - 1 : timer)
}

inline raise(value, floor) {
    value = (value < floor -> floor : value)
}

inline copy(to, from) {
    to.phase = from.phase; to.renews = from.renews; to.entry_op = from.entry_op;
    to.engine = from.engine; to.lease = from.lease; to.span = from.span; to.valid = from.valid;
    to.cover = from.cover; to.attempt = from.attempt; to.number = from.number; to.same_run = from.same_run;
    to.stale = from.stale; to.polled = from.polled; to.reign = from.reign;
    to.grace_due = from.grace_due; to.owner_due = from.owner_due
}

inline clear_request(c) {
    c.span = 0; c.cover = 0; c.attempt = 0; c.stale = 0; c.polled = 0; c.reign = LATEST;
    c.grace_due = 0; c.owner_due = 0
}

inline clear(c) {
    clear_request(c);
    c.phase = 0; c.renews = 0; c.entry_op = 0; c.engine = 0; c.lease = 0; c.valid = 0; c.number = 0; c.same_run = 0
}

/* Lines that start with "> " tell a counter-example's story. */
inline tell_call() {
    printf(": engine %d, server %d, lease %d, renews %d, ", call.engine, leases[call.lease].server, call.lease,
           call.renews);
    printm(call.entry_op);
    printf("\n")
}

#include "server.pml"
#include "engine.pml"

inline tick() {
    printf("> tick\n");
    for (i : 0 .. SERVERS - 1) {
        table[i].grace = (table[i].grace > DUE && table[i].grace != PENDING -> table[i].grace - 1 : table[i].grace);
        table[i].counter = (table[i].counter > CLOCK(i) + 1 -> table[i].counter - 1 : 0)
    }
    for (i : 0 .. LEASES - 1) {
        count_down(leases[i].left, DUE)
    }
    for (i : 0 .. SLOTS - 1) {
        late[i].valid = (late[i].valid > 0 && RULE(DEADLINE_FROM_ASKING) -> late[i].valid - 1 : late[i].valid);
        count_down(late[i].cover, 0);
        count_down(late[i].number, 0)
    }
    count_down(cover, 0);
    count_down(token, 0);
    for (pick : 0 .. ENGINES - 1) {
        if
        :: engines[pick].valid == 1 && RULE(GIVE_UP_LEASE) -> abandon_lease(pick)
        :: else
        fi;
        count_down(engines[pick].valid, 0)
    }
    if
    :: !HOLD_VALID && (hold == ATTACHED || hold == UNCLAIMED && RULE(CLAIM_IN_TIME)) -> end_hold()
    :: else
    fi
}

#include "tidy.pml"

inline pick_below(limit) {
    if
    :: pick = 0
    :: limit > 1 -> pick = 1
    :: limit > 2 -> pick = 2
    fi
}

/* Slots fill from the end, since which slot holds a message does not matter. */
#define SLOT (late[SLOTS - 1].phase -> 0 : SLOTS - 1)
#define TIMED_RELEASE (call.entry_op == RELEASE && call.cover > 0)
#define CAN_DELAY (!late[SLOT].phase && (LATE > 0 || TIMED_RELEASE))

/* A request may be delayed, duplicated or lost, and its answer delayed or lost. */
inline travel() {
    if
    :: call.phase == REQUEST && CAN_DELAY ->
        d_step { printf("> request delayed"); tell_call(); i = SLOT; copy(late[i], call) };
        if
        :: call.phase = 0
        :: skip
        fi
    :: skip
    fi;
    d_step {
        if
        :: call.phase == REQUEST -> printf("> script runs"); tell_call(); run_script()
        :: else
        fi;
        skip
    };
    if
    :: call.phase == ANSWER && CAN_DELAY -> d_step { printf("> answer delayed\n"); i = SLOT; copy(late[i], call) }
    :: call.phase == ANSWER -> d_step { printf("> answer arrives"); tell_call(); take_answer(); skip }
    :: skip
    fi
}

active proctype world() {
end:
    do
    :: atomic {
        hold != OVER || cover > 0 || (token > 0 || claimed) && !rival_granted ->
        if
        :: d_step { tick(); skip }
        :: pick_below(SERVERS); server_fault(pick)
        :: RESTARTS && (hold == ATTACHED || hold == UNCLAIMED) -> restart_agent()
        :: pick_below(ENGINES); compose_call(pick)
        :: late[0].phase -> d_step { copy(call, late[0]); clear(late[0]) }
        :: SLOTS > 1 && late[SLOTS - 1].phase -> d_step { copy(call, late[SLOTS - 1]); clear(late[SLOTS - 1]) }
        fi;
        travel();
        d_step { tidy() }
    }
    od
}
