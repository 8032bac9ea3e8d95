/* Keeps table.pml's search small: after each step, erases what can have no further effect. */

inline tidy_messages() {
    for (i : 0 .. SLOTS - 1) {
        late[i].valid = (late[i].lease < ENGINES -> late[i].valid : 0);
        pick = (late[i].polled -> leases[late[i].lease].server : 0);
        late[i].polled = late[i].polled && (table[pick].grace == PENDING || table[pick].reign == UNPOLLED);
        late[i].reign = (late[i].polled -> late[i].reign : LATEST);
        if
        :: late[i].phase == REQUEST && late[i].stale && RULE(EPOCH_CHECK) ||
           late[i].phase == ANSWER && late[i].lease >= ENGINES && RULE(CURRENT_LEASE_ONLY) ||
           late[i].phase == ANSWER && !late[i].valid && !late[i].entry_op -> clear(late[i])
        :: else
        fi
    }
    skip
}

/* An engine with no message on its way gives up a lease on which it can make no call. */
inline tidy_engines() {
    for (pick : 0 .. ENGINES - 1) {
        used = HAS_LEASE(pick) && (!engines[pick].stale || !RULE(EPOCH_CHECK));
        for (j : 0 .. SLOTS - 1) {
            used = used || late[j].phase && late[j].lease == pick
        }
        if
        :: !used && leases[pick].server != NOWHERE -> abandon_lease(pick)
        :: else
        fi
    }
    skip
}

/* A server that nobody can call any more matters again only with a new run. */
inline tidy_servers() {
    for (pick : 0 .. SERVERS - 1) {
        table[pick].reign = (!NAMED(pick) && table[pick].reign == EARLIER -> LATEST : table[pick].reign);
        used = MAY_CALL(pick) || table[pick].reign == UNPOLLED || !RULE(ONE_REIGN) || !RULE(VOUCHED_GRACE_START);
        for (j : 0 .. ENGINES - 1) {
            used = used || leases[j].server == pick
        }
        for (j : 0 .. SLOTS - 1) {
            used = used || late[j].phase && leases[late[j].lease].server == pick
        }
        if
        :: !used -> begin_run(pick)
        :: else
        fi
    }
    skip
}

inline tidy_leases() {
    for (i : 0 .. LEASES - 1) {
        used = 0;
        for (j : 0 .. SERVERS - 1) {
            used = used || table[j].owner == i
        }
        leases[i].left = (leases[i].left == DUE && !used -> GONE : leases[i].left);
        for (j : 0 .. SLOTS - 1) {
            used = used || late[j].phase && late[j].lease == i
        }
        if
        :: i >= ENGINES && !used -> leases[i].server = NOWHERE; leases[i].left = GONE
        :: else
        fi
    }
    skip
}

/* Moves abandoned leases down to the lowest free names. */
inline pack_leases() {
    used = ENGINES;
    for (j : ENGINES .. LEASES - 1) {
        if
        :: leases[j].server != NOWHERE && j != used -> rename_lease(j, used); used++
        :: leases[j].server != NOWHERE && j == used -> used++
        :: else
        fi
    }
    skip
}

/* Only the order of attempts matters, so closes the gaps between those in use. */
inline pack_attempts() {
    j = 0;
    do
    :: j < attempt ->
        used = 0;
        for (i : 0 .. SERVERS - 1) {
            used = used || table[i].ticketed && table[i].owner != OLD_EPOCH && table[i].attempt == j
        }
        for (i : 0 .. SLOTS - 1) {
            used = used || late[i].phase == REQUEST && late[i].entry_op == CLAIM && late[i].attempt == j
        }
        if
        :: used -> j++
        :: else ->
            for (i : 0 .. SERVERS - 1) {
                count_down(table[i].attempt, j)
            }
            for (i : 0 .. SLOTS - 1) {
                count_down(late[i].attempt, j)
            }
            attempt--
        fi
    :: else -> break
    od;
    skip
}

inline tidy() {
    clear(call);
    tidy_messages();
    tidy_engines();
    tidy_servers();
    tidy_leases();
    pack_leases();
    pack_attempts();
    pick = 0
}
