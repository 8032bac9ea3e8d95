# shellcheck shell=bash
# Runs the steps in scripts/test.d. A step is a file NN-NAME.sh that defines two functions:
#   needs  installs and builds. All steps' needs are met first, one at a time.
#   run    tests. Several run at once, started in the order of NN, so long steps come first.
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

# run_logged FILE [ARGUMENT...]: prints the step's output in one piece, and records its result.
run_logged() {
    local name result=ok TIMEFORMAT='%0R %0U %0S' wall user system
    name=$(step_name "$1")
    { time call "$1" run "${@:2}" >"$LOGS/$name.log" 2>&1 </dev/null; } 2>"$LOGS/$name.time" ||
        result=FAILED
    read -r wall user system <"$LOGS/$name.time"
    {
        flock 9
        echo "=== $name: $result"
        cat "$LOGS/$name.log"
        printf '%-24s %-6s %4d s %5d s of CPU\n' "$name" "$result" "$wall" $((user + system)) >&9
    } 9>>"$LOGS/summary"
}

# run_steps PATTERN [ARGUMENT...]: runs the steps whose names match, and fails if any does.
run_steps() {
    local file files at_once=${DLOCK_TEST_JOBS:-$(nproc)}
    mapfile -t files < <(compgen -G "scripts/test.d/[0-9][0-9]-$1.sh" | sort)
    mkdir -p "$LOGS"
    for file in "${files[@]}"; do
        call "$file" needs || die "could not prepare the step $(step_name "$file")"
    done
    printf '%-24s %-6s %4d s\n' "install and build" ok "$SECONDS" >"$LOGS/summary"
    for file in "${files[@]}"; do
        while (($(jobs -rp | wc -l) >= at_once)); do wait -n || true; done
        run_logged "$file" "${@:2}" &
    done
    wait
    printf '\n%s\n%-31s %4d s\n' "$(cat "$LOGS/summary")" "in all" "$SECONDS"
    (($(grep -c ' ok ' "$LOGS/summary") == ${#files[@]} + 1))
}
