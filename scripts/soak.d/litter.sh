# shellcheck shell=bash
# Uses a million names once each on Redis and on ZooKeeper, and checks that nothing stays behind.
source scripts/lib.sh

need_servers
need_python
need_build release
DLOCK_TEST_NAMES=1000000 run_pytest 0 tests/contract/test_litter.py --backends redis,zk \
    --durations=2 "$@"
