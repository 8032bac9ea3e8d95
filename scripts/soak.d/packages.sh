# shellcheck shell=bash
# Makes the packages, and follows each way of installing to a lock on Redis. With arguments, which go
# to pytest, it uses the packages that are there.
source scripts/lib.sh
source scripts/go.sh
source scripts/java.sh

(($#)) || bash scripts/package.sh
need_packages debootstrap e2fsprogs git qemu-system-x86
need_servers
need_python
need_go
need_jdk
run_pytest_as_root 0 tests/packaging/installs --timeout 1200 "$@"
