# shellcheck shell=bash
# What is particular to the Redis table: lost data, failovers, resharding, rights, TLS and scale.
needs() {
    need_servers
    need_python
    need_build release
}

# Most of these tests sleep through a failover or a grace period.
run() {
    run_pytest 6 tests/redis "$@"
}
