/* The engines' and the client's side of table.pml, with the checks of P1, P2 and P3. */

inline rename_lease(old, new) {
    leases[new].server = leases[old].server;
    leases[new].left = leases[old].left;
    leases[old].server = NOWHERE;
    leases[old].left = GONE;
    for (i : 0 .. SERVERS - 1) {
        table[i].owner = (table[i].owner == old -> new : table[i].owner)
    }
    for (i : 0 .. SLOTS) {
        late[i].lease = (late[i].phase && late[i].lease == old -> new : late[i].lease)
    }
    skip
}

inline abandon_lease(e) {
    j = ENGINES;
    do
    :: leases[j].server != NOWHERE -> j++
    :: else -> break
    od;
    rename_lease(e, j);
    engines[e].stale = 0;
    hold = (e == 0 && hold == ATTACHED -> UNCLAIMED : hold)
}

/* The holder's engine has no further part: to go on renewing would only keep rivals out. */
inline end_hold() {
    hold = OVER;
    abandon_lease(0);
    engines[0].valid = 0;
    holder_span = LEASE
}

/* The client keeps its hold and deadline. Without QUIET_STOP, the old agent releases the entry after it. */
inline restart_agent() {
    d_step {
        printf("> the agent restarts\n");
        if
        :: !RULE(QUIET_STOP) && hold == ATTACHED ->
            call.phase = REQUEST; call.entry_op = RELEASE; call.cover = cover; call.stale = engines[0].stale
        :: else
        fi;
        abandon_lease(0);
        engines[0].valid = 0;
        attempt++
    };
    if
    :: holder_span = LEASE
    :: SHORTER_LEASE -> holder_span = LEASE - 1
    fi
}

#define HAS_LEASE(e) ((engines[e].valid > 0 || !RULE(GIVE_UP_LEASE)) && leases[e].server != NOWHERE)
#define MAY_CALL(s) (NAMED(s) && table[s].reign != EARLIER || !RULE(POLL) || !RULE(POLL_FIRST))

/* Reading the server's epoch and time, and the poll after it, are one step: the worst case of both. */
inline add_renewal(e) {
    call.renews = 1;
    call.span = (e == 0 -> holder_span : LEASE);
    call.valid = call.span - RULE(MARGIN);
    call.polled = NAMED(leases[e].server);
    call.grace_due = call.polled && table[leases[e].server].grace == DUE;
    call.owner_due = call.polled && OWNER_DUE(leases[e].server)
}

/* An engine may move to a new server lease at any time, and keeps its deadline when it does. */
inline open_lease(e) {
    d_step { abandon_lease(e) };
    if
    :: MAY_CALL(0) -> leases[e].server = 0
    :: SERVERS > 1 && MAY_CALL(1) -> leases[e].server = 1
    :: SERVERS > 2 && MAY_CALL(2) -> leases[e].server = 2
    fi;
    d_step { add_renewal(e) }
}

inline compose_call(e) {
    if
    :: (e == 0 && hold != OVER || e != 0 && !rival_granted) && (MAY_CALL(0) || HAS_LEASE(e)) ->
        if
        :: MAY_CALL(0) -> open_lease(e)
        :: HAS_LEASE(e) && MAY_CALL(leases[e].server) -> d_step { add_renewal(e) }
        :: HAS_LEASE(e)
        fi;
        d_step { call.phase = REQUEST; call.engine = e; call.lease = e; call.stale = engines[e].stale };
        if
        :: call.renews
        :: e != 0 || hold == NOT_YET -> call.entry_op = ACQUIRE
        :: e == 0 && hold == UNCLAIMED -> call.entry_op = CLAIM; call.attempt = attempt; call.cover = cover
        :: e == 0 && hold == ATTACHED && !call.renews -> d_step { call.entry_op = RELEASE; cover = 0; end_hold() }
        :: e != 0 && !call.renews -> d_step { call.entry_op = RELEASE; abandon_lease(e); engines[e].valid = 0 }
        fi
    :: else
    fi
}

inline extend_hold() {
    assert(!rival_granted); /* P1: no hold comes back to life */
    raise(cover, engines[0].valid + 1)
}

/* The worst case for P2 is a hold released at once, since the next number is then drawn soonest. */
inline take_first_grant() {
    pick = leases[call.lease].server;
    token = call.number;
    if
    :: table[pick].owner == call.lease && TOKENS -> token_server = pick; drop_entry(pick)
    :: table[pick].owner == call.lease && !TOKENS -> table[pick].ticketed = 1
    :: else
    fi;
    if
    :: TOKENS -> end_hold()
    :: else -> hold = ATTACHED
    fi
}

inline take_rival_grant() {
    assert(cover <= 1); /* P1 */
    assert(cover == 0); /* P3 */
    assert(call.number == 0 || call.number > token || call.number == token && call.same_run); /* P2 */
    assert(!claimed); /* only ever set for WITNESS */
    rival_granted = 1
}

inline take_answer() {
    if
    :: (call.lease == call.engine || !RULE(CURRENT_LEASE_ONLY) && !call.renews) &&
       (RULE(POLL_FIRST) || !call.renews || NAMED(leases[call.lease].server)) ->
        raise(engines[call.engine].valid, call.valid);
        if
        :: engines[call.engine].valid == 0
        :: else ->
            if
            :: call.entry_op == ACQUIRE && call.engine == 0 && hold == NOT_YET -> take_first_grant()
            :: call.entry_op == ACQUIRE && call.engine != 0 && hold != NOT_YET -> take_rival_grant()
            :: call.entry_op == CLAIM && hold == UNCLAIMED -> hold = ATTACHED; claimed = WITNESS
            :: else
            fi;
            if
            :: call.engine == 0 && (hold == ATTACHED || hold == UNCLAIMED && !RULE(CLAIM_BEFORE_EXTENDING)) ->
                extend_hold()
            :: else
            fi
        fi
    :: else
    fi
}
