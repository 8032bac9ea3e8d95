# shellcheck shell=bash
# The test harness's own tests: its faults must be real, and it must leave nothing behind.
needs() {
    need_servers
    need_python
}

run() {
    run_pytest 2 tests/harness "$@"
}
