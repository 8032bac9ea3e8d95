# shellcheck shell=bash
# ./dev soak fuzz [SECONDS]: each fuzz target for that long, five minutes by default.
source scripts/lib.sh
source scripts/test.d/93-fuzz.sh

needs
DLOCK_TEST_FUZZ_SECONDS=${1:-300} run --timeout=0 -s
