# shellcheck shell=bash
# The Spin model of the Redis table's protocol.
needs() {
    need_packages build-essential spin
    need_python
}

run() {
    run_pytest 2 tests/model "$@"
}
