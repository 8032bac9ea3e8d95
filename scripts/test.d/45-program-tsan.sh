# shellcheck shell=bash
# The agent under TSan.
needs() {
    need_servers
    need_python
    need_build tsan
}

run() {
    DLOCK_TEST_BUILD=build/tsan run_pytest 4 tests/agent -k 'not zk and not bad_value' "$@"
}
