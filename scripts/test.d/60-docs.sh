# shellcheck shell=bash
# The manual's Python and shell examples, against a real agent.
needs() {
    need_servers
    need_python
    need_build release
}

run() {
    run_pytest 3 tests/docs "$@"
}
