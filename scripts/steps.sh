# shellcheck shell=bash
# Runs the steps in scripts/test.d. A step is a file NN-NAME.sh that defines two functions:
#   needs  installs and builds. All steps' needs are met first, several at once.
#   run    tests. Several run at once, started in the order of NN, so long steps come first.
# Steps from 90 on wait for no server or lease. They take turns at the time that the others leave.
source scripts/lib.sh

LOGS=build/logs

step_name() {
    local file=${1##*/[0-9][0-9]-}
    echo "${file%.sh}"
}

# call FILE FUNCTION [ARGUMENT...]: in a new shell, since `set -e` is off inside a condition.
call() {
    # Bash makes background jobs ignore Ctrl-C.
    # shellcheck disable=SC2016
    env --default-signal=INT bash -c 'source scripts/lib.sh; source "$0"; "$@"' "$@"
}

# run_logged FILE: prints the step's output in one piece, and records its result.
run_logged() {
    local name result=ok TIMEFORMAT='%0R %0U %0S' wall user system
    name=$(step_name "$1")
    { time call "$1" run "${STEP_ARGUMENTS[@]}" >"$LOGS/$name.log" 2>&1 </dev/null; } \
        2>"$LOGS/$name.time" || result=FAILED
    read -r wall user system <"$LOGS/$name.time"
    {
        flock 9
        echo "=== $name: $result"
        cat "$LOGS/$name.log"
        printf '%-24s %-6s %4d s %5d s of CPU\n' "$name" "$result" "$wall" $((user + system)) >&9
    } 9>>"$LOGS/summary"
}

prepare() {
    call "$1" needs || echo "$(step_name "$1") could not be prepared" >>"$LOGS/unprepared"
}

# side_by_side COUNT FUNCTION FILE...: calls the function for each file, COUNT at a time.
side_by_side() (
    for file in "${@:3}"; do
        while (($(jobs -rp | wc -l) >= $1)); do wait -n || true; done
        "$2" "$file" &
    done
    wait
)

# run_steps PATTERN [ARGUMENT...]: runs the steps whose names match, and fails if any does.
run_steps() {
    local waiting computing at_once=${DLOCK_TEST_JOBS:-$(nproc)} STEP_ARGUMENTS=("${@:2}")
    mapfile -t waiting < <(compgen -G "scripts/test.d/[0-8][0-9]-$1.sh" | sort)
    mapfile -t computing < <(compgen -G "scripts/test.d/9[0-9]-$1.sh" | sort)
    rm -rf "$LOGS"
    mkdir -p "$LOGS/met"
    NEEDS_MET=$ROOT/$LOGS/met side_by_side 4 prepare "${waiting[@]}" "${computing[@]}"
    [[ ! -f $LOGS/unprepared ]] || die "$(<"$LOGS/unprepared")"
    printf '%-24s %-6s %4d s\n' "install and build" ok "$SECONDS" >"$LOGS/summary"
    (
        renice -n 19 -p $BASHPID >/dev/null
        side_by_side 1 run_logged "${computing[@]}"
    ) &
    side_by_side "$at_once" run_logged "${waiting[@]}"
    wait
    printf '\n%s\n%-31s %4d s\n' "$(cat "$LOGS/summary")" "in all" "$SECONDS"
    (($(grep -c ' ok ' "$LOGS/summary") == ${#waiting[@]} + ${#computing[@]} + 1))
}
