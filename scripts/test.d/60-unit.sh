# shellcheck shell=bash
# The C unit tests: optimised, under ASan and UBSan, and under TSan.
needs() {
    need_servers
    for kind in release asan tsan; do need_build "$kind"; done
}

run() {
    export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
    for kind in release asan tsan; do
        ctest --test-dir "$(build_folder "$kind")" --output-on-failure --no-tests=error \
            --timeout 300 -j 2 "$@"
    done
}
