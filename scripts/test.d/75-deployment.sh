# shellcheck shell=bash
# The systemd unit, shell completion, the Kubernetes manifests, and the pods that they describe.
source scripts/go.sh

needs() {
    need_packages bash-completion ca-certificates strace systemd
    need_servers
    need_python
    need_build release
    need_go
    quietly go build -C tests/packaging/manifests -o "$ROOT/build/manifests"
    command -v kubectl >/dev/null || need_packages kubernetes-client
}

run() {
    run_pytest_as_root 2 tests/packaging --ignore tests/packaging/installs "$@"
}
