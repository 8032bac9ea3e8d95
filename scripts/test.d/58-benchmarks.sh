# shellcheck shell=bash
# The benchmark's checks can fail, and its workers still run.
needs() {
    bash scripts/bench.sh --build python go java c
}

run() {
    run_pytest 0 tests/benchmarks "$@"
}
