# shellcheck shell=bash
# The Go toolchain, for the scripts that have sourced lib.sh.

GO_TOOLCHAIN=go1.27.3
STATICCHECK=v0.8.2
export PATH=$ROOT/build/go/bin:$PATH

# go_from VERSION: the installed go command is at least this recent.
go_from() {
    local version
    version=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null) || return 1
    printf '%s\n' "go$1" "$version" | sort --check=quiet --version-sort
}

# The binding needs Go 1.23, but staticcheck and the benchmarks' peers need 1.26. Go publishes its
# toolchains as modules, so any go command can fetch a newer one.
need_go() {
    local module
    go_from 1.26 && return
    command -v go >/dev/null || need_packages ca-certificates golang-go
    echo "Installing $GO_TOOLCHAIN into build/go"
    module=golang.org/toolchain@v0.0.1-$GO_TOOLCHAIN.linux-$(go env GOARCH)
    (cd / && quietly go mod download "$module")
    mkdir -p build/go
    cp -rT --no-preserve=mode "$(go env GOMODCACHE)/$module" build/go
    # A module has no executable files, and no go.mod files below its root.
    chmod -R +x build/go/{bin,pkg/tool}
    find build/go -name _go.mod -execdir cp _go.mod go.mod ';'
    hash -r
}

need_staticcheck() {
    need_go
    [[ $(staticcheck -version 2>/dev/null) == *"${STATICCHECK#v})"* ]] && return
    echo "Installing staticcheck into build/go"
    GOBIN=$ROOT/build/go/bin quietly go install "honnef.co/go/tools/cmd/staticcheck@$STATICCHECK"
    hash -r
}
