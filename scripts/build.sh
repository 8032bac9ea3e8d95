# shellcheck shell=bash
# ./dev build [release|asan|tsan]...
source scripts/lib.sh

for kind in "${@:-release}"; do
    need_build "$kind"
    echo "Built $(build_folder "$kind")/bin/dlock and lib/libdlock.so.1"
done
