# shellcheck shell=bash
# ./dev soak mutations [TEXT]: in a copy of the tree, breaks each safety mechanism in turn, or those
# with TEXT in their name. A unit test, the simulation or a test on Redis must catch each.
source scripts/lib.sh

wanted=${1:-} survivors=0
need_packages git liblua5.1-0-dev
need_servers
need_python
rm -rf build/mutations
mkdir build/mutations
sources . | xargs cp --parents -t build/mutations
cd build/mutations
source scripts/lib.sh

# Runs tests, the cheapest first, until one fails. Sets `failure` to that one, or to nothing.
run_tests() {
    local units=(hold_test lease_test queue_test) unit log=build/tests.log
    need_build release simulation dlock_program "${units[@]}"
    failure=
    for unit in "${units[@]}"; do
        "build/tests/$unit" &>$log || failure=$unit$(sed -n '/FAILED/{s/.*]/:/p;q}' $log)
    done
    [[ $failure ]] || build/tests/simulation/simulation check 0 3000 &>$log ||
        failure="simulation: $(tail -n 1 $log)"
    [[ $failure ]] || run_pytest 3 tests/redis tests/redis/test_{claims,lost_data}.py &>$log ||
        failure=$(grep -m 1 -E '^(FAILED|ERROR)' $log)
}

# mutate NAME FILE OLD NEW
mutate() {
    [[ $1 == *"$wanted"* ]] || return 0
    local file=libdlock/$2 text
    text=$(<"$file")
    [[ $text == *"$3"* ]] || die "$file no longer has '$3': update the mutation '$1'"
    printf '%s\n' "${text/"$3"/"$4"}" >"$file"
    run_tests
    printf '%s\n' "$text" >"$file"
    printf '%-38s %s\n' "$1" "${failure:-NOT CAUGHT}"
    [[ $failure ]] || survivors=$((survivors + 1))
}

run_tests
[[ -z $failure ]] || die "a test fails without any mutation: $failure"

table=backends/redis_table
mutate 'no grace period' $table/script/header.lua \
    'header.start + header.length <= vouched' 'true'
mutate 'no deadline margin' $table/call.c \
    'backend->lease_us - backend_margin(backend)' 'backend->lease_us'
mutate 'no margin after a loss notice' core/hold.c \
    'hold->limit) + hold->margin_ms * MILLISECOND' 'hold->limit)'
mutate 'no ownership check in a release' $table/script/operations.lua \
    'entry and (entry.lease == me or of_earlier_epoch(entry.lease))' 'entry'
mutate 'no ownership check in a fast release' $table/script/fast.lua \
    'find(value, ARGV[7 + count + i], 1, true) == 1' 'byte(value) ~= 81'
mutate 'a repeated token in a hand-off' core/queue.c \
    'slot->turn++;' ''
mutate 'a repeated token on the server' $table/script/queue.lua \
    'max(counter + 1, now)' 'max(counter, now)'
mutate 'a repeated token after a failover' $table/script/header.lua \
    'start + 2 * header.length' 'now + 2 * header.length'
mutate 'hand-off past the deadline' core/queue.c \
    'lease_valid(slot->entry.lease)' 'true'
mutate 'hand-off past its window' core/queue.c \
    'slot->granted_at < HANDOFF_WINDOW' 'slot->granted_at < NEVER'
mutate 'no poll' $table/redis_table.c \
    'shape != REDIS_SINGLE && !address->unsafe_failover' 'false'
mutate 'no majority in a poll' backends/redis/poll.c \
    'tally.voters / 2 + 1' '1'
mutate 'one epoch for several reigns' $table/script/header.lua \
    "read('r') == reign" 'true'
mutate 'no order among calls' $table/script/main.lua \
    "return lease and 'order' or 'gone'" "return not lease and 'gone'"
mutate 'no old deadline kept by a claim' $table/script/operations.lua \
    'entry.keep = max(lapse_of(entry), now + keep)' ''
mutate 'no waking' $table/script/queue.lua \
    "tell(entry.lease, format('g %s %d\n', entry.id, entry.number))" ''
mutate 'no sweep' $table/script/main.lua \
    "sweeping = sweep(action == 'sweep')" ''
((survivors == 0)) || die "$survivors of the mutations got past the tests"
