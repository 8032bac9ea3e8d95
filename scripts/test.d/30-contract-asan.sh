# shellcheck shell=bash
# The contract suite on the main back ends, with the agent under ASan and UBSan.
needs() {
    need_servers
    need_python
    need_build asan
}

run() {
    DLOCK_TEST_BUILD=build/asan run_pytest 6 tests/contract -m 'not heavy' \
        --backends "redis,zk,table+redisson${DLOCK_TEST_FULL:+,redlock}" "$@"
}
