# shellcheck shell=bash
# ./dev soak backends [PART [ARGUMENT...]]: what `./dev test` leaves out for time. The parts are
# contract, current, ensemble and sanitizers.
source scripts/lib.sh
source scripts/test.d/30-zookeeper.sh
export DLOCK_TEST_FULL=1

part=${1:-all}
[[ $part =~ ^(contract|current|ensemble|sanitizers|all)$ ]] ||
    die "there is no part '$part': choose contract, current, ensemble or sanitizers"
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

# The heavy tests under both sanitizers, and the rest under TSan beyond ZooKeeper.
if [[ $part =~ sanitizers|all ]]; then
    ./dev test contract-asan -m heavy "${@:2}"
    ./dev test contract-tsan -m heavy --backends redis,zk "${@:2}"
    ./dev test contract-tsan --backends local,redis,redlock "${@:2}"
fi
