# shellcheck shell=bash
# The Go toolchain, for the scripts that have sourced lib.sh.

STATICCHECK=v0.8.2
export PATH=$ROOT/build/go/bin:$PATH

# go_from VERSION: the installed go command is at least this recent.
go_from() {
    local version
    version=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null) || return 1
    printf '%s\n' "go$1" "$version" | sort --check=quiet --version-sort
}

# The binding needs Go 1.23, but staticcheck and the benchmarks' peers need 1.26. From 1.21 on, the
# go command fetches a newer toolchain by itself.
go_from 1.26 || export GOTOOLCHAIN=go1.27.3

need_go() {
    go_from 1.21 && return
    if command -v micromamba >/dev/null; then
        echo "Installing Go into build/go"
        quietly micromamba create -y -p "$ROOT/build/go" -c conda-forge go-nocgo
    else
        need_packages ca-certificates golang-go
    fi
    hash -r
    go_from 1.21 || die "this system's Go is too old: install one from https://go.dev/dl, or micromamba"
    if go_from 1.26; then unset GOTOOLCHAIN; fi
}

need_staticcheck() {
    need_go
    [[ $(staticcheck -version 2>/dev/null) == *"${STATICCHECK#v})"* ]] && return
    echo "Installing staticcheck into build/go"
    GOBIN=$ROOT/build/go/bin quietly go install "honnef.co/go/tools/cmd/staticcheck@$STATICCHECK"
    hash -r
}
