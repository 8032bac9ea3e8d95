# shellcheck shell=bash
# The contract suite on current Redis and Valkey, where micromamba can fetch them, and always in CI.
needs() {
    need_servers
    need_python
    need_build release
    if with_conda_forge; then need_current_servers; fi
}

run() {
    if ! with_conda_forge; then
        echo "NOT RUN: install micromamba to test on current Redis and Valkey"
        return
    fi
    # `./dev soak backends current` runs every combination.
    local -A topology=([redis]=cluster [valkey]=sentinel)
    for name in redis valkey; do
        DLOCK_TEST_REDIS=$ROOT/build/servers/$name/bin/$name-server \
            run_pytest 4 tests/contract -m 'not heavy' --backends "${topology[$name]}" "$@"
    done
}
