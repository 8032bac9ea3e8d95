# shellcheck shell=bash
# ./dev soak backends [contract|current|ensemble [ARGUMENT...]]: what `./dev test` leaves out for time.
source scripts/lib.sh
source scripts/test.d/30-zookeeper.sh

part=${1:-all}
[[ $part =~ ^(contract|current|ensemble|all)$ ]] ||
    die "there is no part '$part': choose contract, current or ensemble"
needs

# Each contract test on the back ends that it does not usually run on.
if [[ $part =~ contract|all ]]; then
    run_pytest 8 tests/contract --other-backends "${@:2}"
fi

# All of it on current Redis and Valkey.
if [[ $part =~ current|all ]]; then
    ./dev test contract-current -m '' --backends redis,sentinel,cluster "${@:2}"
fi

# The tests that usually share one ZooKeeper server, on three.
if [[ $part =~ ensemble|all ]]; then
    run_pytest 4 'tests/zookeeper tests/contract' --ensemble \
        -k 'not zk-ensemble and (zookeeper or curator or kazoo)' "${@:2}"
fi
