# shellcheck shell=bash
# The contract suite on the main back ends, with the agent under TSan.
needs() {
    need_servers
    need_python
    need_build tsan
}

run() {
    DLOCK_TEST_BUILD=build/tsan run_pytest 6 tests/contract --backends redis,zk "$@"
}
