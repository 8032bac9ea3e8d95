# shellcheck shell=bash
# The library's ABI and the protocol against their committed descriptions.
needs() {
    need_packages abigail-tools protobuf-compiler
    need_python
    need_build release
}

run() {
    run_pytest 0 tests/abi "$@"
}
