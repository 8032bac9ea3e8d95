# shellcheck shell=bash
# The Go binding, under the race detector.
source scripts/go.sh

needs() {
    need_packages protobuf-compiler
    need_go
    need_build release
}

run() {
    CGO_ENABLED=1 CC=gcc go -C bindings/go test -race -count=1 -parallel=8 ./... "$@"
}
