# shellcheck shell=bash
# clang-format and clang-tidy.
needs() {
    need_packages git clang-22 clang-format-22 clang-tidy-22 liblua5.1-0-dev
    need_build release
}

run() {
    local status=0 analysis=15000 # Its budget for a function decides nearly all of the time.
    [[ ! ${DLOCK_TEST_FULL:-} ]] || analysis=75000
    sources '\.[ch]$' "$@" | xargs -r clang-format-22 --dry-run --Werror || status=1
    sources '\.c$' "$@" | xargs -r -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p build \
        "--extra-arg=-I$ROOT/libdlock/include" --extra-arg=-UNDEBUG \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=$analysis} \
        --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument 2>&1 |
        sed '/ generated\.$/d' || status=1
    return "$status"
}
