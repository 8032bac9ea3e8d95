# shellcheck shell=bash
# ./dev soak full [STEP [ARGUMENT...]]: the tests, with the loads that `./dev test` shrinks for time.
DLOCK_TEST_FULL=1 exec ./dev test "$@"
