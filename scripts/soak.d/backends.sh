# shellcheck shell=bash
# ./dev soak backends [contract|ensemble [ARGUMENT...]]: what `./dev test` leaves out for time.
source scripts/lib.sh
source scripts/test.d/30-zookeeper.sh

part=${1:-both}
[[ $part =~ ^(contract|ensemble|both)$ ]] || die "there is no part '$part': choose contract or ensemble"
needs

# Each contract test on the back ends that it does not usually run on.
if [[ $part != ensemble ]]; then
    run_pytest 8 tests/contract --other-backends "${@:2}"
fi

# The tests that usually share one ZooKeeper server, on three.
if [[ $part != contract ]]; then
    run_pytest 4 'tests/zookeeper tests/contract' --ensemble \
        -k 'not zk-ensemble and (zookeeper or curator or kazoo)' "${@:2}"
fi
