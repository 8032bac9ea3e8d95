# shellcheck shell=bash
# The manual's examples, against a real agent.
source scripts/go.sh
source scripts/java.sh

needs() {
    need_servers
    need_python
    need_go
    need_java_jar
    need_build release
}

run() {
    run_pytest 3 tests/docs "$@"
}
