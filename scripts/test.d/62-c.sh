# shellcheck shell=bash
# C programs that link the installed library.
needs() {
    need_servers
    need_python
    need_build release
}

run() {
    run_pytest 2 tests/c "$@"
}
