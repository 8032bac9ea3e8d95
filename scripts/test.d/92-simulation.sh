# shellcheck shell=bash
# Fixed seeds of the deterministic simulation, and its two checks on itself.
needs() {
    need_packages liblua5.1-0-dev
    need_build release simulation
    need_build asan simulation
}

run() {
    local simulation=tests/simulation/simulation
    build/$simulation replay 0 50
    build/$simulation control 0 1000
    build/$simulation check 0 3000
    build/$simulation check 462721 1 # A request, delayed past its lease, drops its own entry.
    UBSAN_OPTIONS=print_stacktrace=1 build/asan/$simulation check 3000 300
}
