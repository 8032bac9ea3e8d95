# shellcheck shell=bash
# The parsers, under libFuzzer with ASan and UBSan.
needs() {
    need_python
    need_build fuzz client_fuzz engine_fuzz records_fuzz url_fuzz
}

run() {
    run_pytest 0 tests/fuzz "$@"
}
