# shellcheck shell=bash
# The agent and the command line.
needs() {
    need_servers
    need_python
    need_build release
}

run() {
    run_pytest 6 'tests/agent tests/cli' "$@"
}
