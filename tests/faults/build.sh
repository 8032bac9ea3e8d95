# shellcheck shell=bash
# Builds what the fault runs need: the agent, the Go and Java runners, and the checker.
source scripts/lib.sh
source scripts/go.sh

need_servers
need_python
need_build release
need_go
in_turn runners quietly bash tests/conformance/runners/go/build.sh
in_turn runners quietly bash tests/conformance/runners/java/build.sh
quietly go -C tests/faults/checker build -o "$ROOT/build/faults/checker" .
