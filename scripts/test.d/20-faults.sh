# shellcheck shell=bash
# A short schedule of faults on each topology, the controls, and a stepped wall clock.
needs() {
    bash tests/faults/build.sh
}

run() {
    # This deals tests out one at a time, so the first five, the long ones, start together.
    run_pytest 7 tests/faults --dist=loadgroup "$@"
}
