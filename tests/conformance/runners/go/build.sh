#!/usr/bin/env bash
source scripts/lib.sh
source scripts/go.sh

need_go
quietly go -C tests/conformance/runners/go build -o "$ROOT/build/conformance/go" .
