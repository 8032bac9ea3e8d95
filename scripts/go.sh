# shellcheck shell=bash
# The Go toolchain, for the scripts that have sourced lib.sh.

STATICCHECK=v0.8.2
export PATH=$ROOT/build/go/bin:$PATH

need_go() {
    need_version Go 1.27 go version
}

need_staticcheck() {
    need_go
    [[ $(staticcheck -version 2>/dev/null) == *"${STATICCHECK#v})"* ]] && return
    echo "Installing staticcheck into build/go"
    GOBIN=$ROOT/build/go/bin quietly go install "honnef.co/go/tools/cmd/staticcheck@$STATICCHECK"
    hash -r
}
