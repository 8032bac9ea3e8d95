# shellcheck shell=bash
# clang-format and clang-tidy.
needs() {
    need_packages git clang clang-format clang-tidy liblua5.1-0-dev
    need_build release
}

run() {
    local status=0
    sources '\.[ch]$' "$@" | xargs -r clang-format --dry-run --Werror || status=1
    sources '\.c$' "$@" | xargs -r -n 1 -P "$(nproc)" clang-tidy --quiet -p build \
        "--extra-arg=-I$ROOT/libdlock/include" \
        --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument 2>&1 |
        sed '/ generated\.$/d' || status=1
    return "$status"
}
