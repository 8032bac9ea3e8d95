# shellcheck shell=bash
# ./dev demo, which checks its own result.
needs() {
    ./dev demo --build-only
}

run() {
    ./dev demo
}
