# shellcheck shell=bash
# ./dev soak simulation [FIRST_SEED [COUNT]]: lists the seeds that break a promise, of a million by
# default. Ctrl-C ends it early, with the totals so far.
source scripts/lib.sh

need_packages liblua5.1-0-dev
need_build release simulation
exec build/tests/simulation/simulation survey "${1:-0}" "${2:-1000000}"
