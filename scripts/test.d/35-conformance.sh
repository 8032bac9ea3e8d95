# shellcheck shell=bash
# The same scenarios against the C, Python, asyncio, Java and Go clients.
needs() {
    local script
    need_servers
    need_python
    need_build release
    need_build asan conformance_runner
    need_build tsan conformance_runner
    for script in tests/conformance/runners/*/build.sh; do
        in_turn runners quietly bash "$script"
    done
}

run() {
    run_pytest 4 tests/conformance "$@"
}
