#!/usr/bin/env bash
# Writes dlock.pb.go into the folder given, or beside this script. Needs protoc.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
out=$(cd "${1:-$here}" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go -C "$here" build -o "$work/" google.golang.org/protobuf/cmd/protoc-gen-go
protoc --plugin="$work/protoc-gen-go" --go_out="$work" --go_opt=paths=source_relative \
    -I "$here/../../../../proto" dlock/v1/dlock.proto
# Without protoc's version, the file is the same on every machine.
grep -v '^//[[:space:]]*protoc  ' "$work/dlock/v1/dlock.pb.go" >"$out/dlock.pb.go"
