# shellcheck shell=bash
# The contract suite under TSan, on the one back end that has threads of its own.
needs() {
    need_servers
    need_python
    need_build tsan
}

run() {
    DLOCK_TEST_BUILD=build/tsan run_pytest 6 tests/contract -m 'not heavy' --backends zk "$@"
}
