# shellcheck shell=bash
# The contract suite, on every back end.
needs() {
    need_servers
    need_python
    need_build release
}

# Most of these tests sleep through a lease, so there are more workers than cores.
run() {
    run_pytest 6 tests/contract "$@"
}
