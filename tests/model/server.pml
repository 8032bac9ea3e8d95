/* The server's side of table.pml: the script, and what faults do to a table. */

inline start_grace(s) {
    table[s].grace = DUE + LEASE;
    if
    :: TOKENS && RULE(COUNTER_FLOOR) && RULE(FLOOR_FROM_GRACE_START) -> raise(table[s].counter, CLOCK(s) + 2 * LEASE)
    :: else
    fi
}

/* A new owner's lease is live, so no server time read earlier shows it expired. */
inline set_owner(s, lease_id) {
    table[s].owner = lease_id;
    for (j : 0 .. SLOTS - 1) {
        late[j].owner_due = late[j].owner_due && leases[late[j].lease].server != s
    }
    skip
}

inline drop_entry(s) {
    table[s].ticketed = 0;
    table[s].attempt = 0;
    set_owner(s, FREE)
}

#define POLLED_FOR(slot, s) (late[slot].polled && leases[late[slot].lease].server == s)
#define OWNER_DUE(s) (table[s].owner < LEASES && leases[table[s].owner].left == DUE)

/* Calls of another reign will be refused. The new epoch that they begin is a new run, which may come at any time. */
inline keep_reign(s) {
    if
    :: !SINGLE_ADDRESS && RULE(ONE_REIGN) && table[s].reign == UNPOLLED && call.polled ->
        table[s].reign = call.reign;
        for (j : 0 .. SLOTS - 1) {
            late[j].stale = late[j].stale || POLLED_FOR(j, s) && late[j].reign != call.reign
        }
    :: else
    fi
}

inline apply_vouched_time(s) {
    if
    :: table[s].grace == PENDING && call.polled -> start_grace(s)
    :: table[s].grace == DUE && (call.grace_due || SINGLE_ADDRESS || !RULE(VOUCHED_GRACE_END)) ->
        table[s].grace = GONE;
        if
        :: TOKENS && !RULE(FLOOR_FROM_GRACE_START) -> raise(table[s].counter, CLOCK(s) + LEASE)
        :: else
        fi
    :: else
    fi;
    if
    :: table[s].owner == OLD_EPOCH && table[s].grace == GONE ||
       OWNER_DUE(s) && (call.owner_due || SINGLE_ADDRESS || !RULE(VOUCHED_EXPIRY)) -> drop_entry(s)
    :: else
    fi
}

#define ATTEMPT_WINS(s) \
    (call.attempt > table[s].attempt || call.attempt < table[s].attempt && !RULE(RISING_ATTEMPT) || \
     call.attempt == table[s].attempt && \
         (table[s].owner == call.lease || table[s].owner == OLD_EPOCH || !RULE(ONE_LEASE_AN_ATTEMPT)))
#define LEASE_COVERS_HOLD (leases[call.lease].left - DUE >= call.cover || !RULE(CLAIM_COVERS_DEADLINE))

/* Leaves call.entry_op set only if the engine has something to act on. */
inline run_entry_op(s) {
    if
    :: call.entry_op == ACQUIRE && table[s].grace == GONE && (table[s].owner == FREE || table[s].owner == call.lease) ->
        set_owner(s, call.lease);
        if
        :: TOKENS ->
            call.number = table[s].counter;
            raise(call.number, CLOCK(s));
            call.same_run = (token_server == s)
        :: else
        fi
    :: call.entry_op == CLAIM && table[s].ticketed && ATTEMPT_WINS(s) && LEASE_COVERS_HOLD ->
        table[s].attempt = call.attempt;
        set_owner(s, call.lease)
    :: call.entry_op == RELEASE && call.cover == 0 && (table[s].owner == call.lease || !RULE(OWNER_CHECK)) ->
        call.entry_op = 0;
        drop_entry(s)
    :: else -> call.entry_op = 0
    fi
}

/* A refusal is no answer at all: the engine may do anything after a time-out that it may do after a refusal. */
inline run_script() {
    pick = leases[call.lease].server;
    call.phase = 0;
    if
    :: !call.stale || !RULE(EPOCH_CHECK) ->
        keep_reign(pick);
        apply_vouched_time(pick);
        if
        :: call.renews && leases[call.lease].left != DUE -> leases[call.lease].left = DUE + call.span
        :: else
        fi;
        if
        :: leases[call.lease].left > DUE || call.entry_op == RELEASE ->
            run_entry_op(pick);
            call.phase = (call.renews || call.entry_op -> ANSWER : 0);
            clear_request(call)
        :: else
        fi
    :: else
    fi
}

/* A restart, promotion or eviction, with the first call's new header. The table is the worst old copy: its counter is
 * lost, and it has the holder's entry at its first attempt. (A lost entry is like one whose claims are all lost.)
 * Behind a single address the grace period starts at this very moment, as it does at first use. */
inline begin_run(s) {
    drop_entry(s);
    table[s].owner = OLD_EPOCH;
    table[s].ticketed = 1;
    table[s].counter = 0;
    table[s].reign = (!SINGLE_ADDRESS && RULE(ONE_REIGN) -> UNPOLLED : LATEST);
    token_server = (token_server == s -> NOWHERE : token_server);
    if
    :: !RULE(GRACE) -> table[s].grace = GONE
    :: RULE(GRACE) && (SINGLE_ADDRESS || !RULE(VOUCHED_GRACE_START)) -> start_grace(s)
    :: else -> table[s].grace = PENDING
    fi;
    for (i : 0 .. LEASES - 1) {
        leases[i].left = (leases[i].server == s -> GONE : leases[i].left)
    }
    for (i : 0 .. ENGINES - 1) {
        engines[i].stale = engines[i].stale || leases[i].server == s
    }
    for (i : 0 .. SLOTS - 1) {
        late[i].stale = late[i].stale || late[i].phase == REQUEST && leases[late[i].lease].server == s
    }
    skip
}

inline swap(this, that) {
    used = this; this = that; that = used
}

#define RENUMBERED(server, s) (server == s -> 0 : (server == 0 -> s : server))

inline name_primary(s) {
    printf("> failover: servers %d and 0 change places\n", s);
    table[s].reign = (table[s].reign == LATEST && RULE(ONE_REIGN) -> EARLIER : table[s].reign);
    for (i : 0 .. SLOTS - 1) {
        late[i].reign = (POLLED_FOR(i, s) -> EARLIER : late[i].reign)
    }
    swap(table[0].reign, table[s].reign);
    swap(table[0].grace, table[s].grace);
    swap(table[0].owner, table[s].owner);
    swap(table[0].attempt, table[s].attempt);
    swap(table[0].counter, table[s].counter);
    swap(table[0].ticketed, table[s].ticketed);
    for (i : 0 .. LEASES - 1) {
        leases[i].server = RENUMBERED(leases[i].server, s)
    }
    fast_server = RENUMBERED(fast_server, s);
    token_server = RENUMBERED(token_server, s)
}

#define MAY_NAME(s) (!NAMED(s) && (table[s].reign == UNPOLLED || RETURNS || !RULE(ONE_REIGN)))

inline server_fault(s) {
    if
    :: d_step { printf("> server %d begins a new run\n", s); begin_run(s) }
    :: SINGLE_ADDRESS && TOKENS ->
        d_step {
            printf("> a server with another clock takes over\n");
            fast_server = (fast_server == s -> NOWHERE : s);
            begin_run(s)
        }
    :: VANISHING && table[s].owner == OLD_EPOCH -> d_step { printf("> server %d drops an old entry\n", s); drop_entry(s) }
    :: MAY_NAME(s) -> d_step { name_primary(s) }
    fi
}
