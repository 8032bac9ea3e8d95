# shellcheck shell=bash
# The agent and the command line under ASan and UBSan.
needs() {
    need_servers
    need_python
    need_build asan
}

run() {
    DLOCK_TEST_BUILD=build/asan run_pytest 4 'tests/agent tests/cli' -k 'not zk and not twenty' "$@"
}
