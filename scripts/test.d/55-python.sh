# shellcheck shell=bash
# The Python binding: its idioms, interrupts, fork and installation.
needs() {
    need_packages git protobuf-compiler
    need_python
    need_build release
}

run() {
    run_pytest 3 bindings/python/tests "$@"
}
