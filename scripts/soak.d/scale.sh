# shellcheck shell=bash
# Measures each kind of lock and each command with 10 and with 10,000 waiters or locks, on local,
# redis and zk, or on those named. Run it on a quiet machine.
source scripts/lib.sh

need_servers
need_python
need_build release
PYTHONPATH=tests python -m benchmarks.scale "$@"
