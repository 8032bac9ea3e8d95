# shellcheck shell=bash
# gofmt, go vet and staticcheck, on every Go module.
source scripts/go.sh

needs() {
    need_packages git
    need_staticcheck
}

run() {
    local module status=0
    sources '\.go$' "$@" | xargs -r gofmt -d | { ! grep ''; } || status=1
    for module in $(sources '(^|/)go\.mod$' | xargs -r dirname); do
        sources '\.go$' "$@" | grep "^$module/" >/dev/null || continue
        (cd "$module" && go vet ./... && staticcheck ./...) || status=1
    done
    return "$status"
}
