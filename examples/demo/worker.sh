#!/bin/sh
# Usage: worker.sh LABEL SALES. The same as worker.py, with `dlock run`.
set -e
echo ready
for _ in $(seq "$2"); do
    # shellcheck disable=SC2016 # The inner shell expands these, once it has the lock.
    dlock run -w 60 stock -- sh -c '
        left=$(($(cat stock) - 1))
        printf %s "$left" >stock
        echo "$DLOCK_TOKEN $left $0" >>ledger' "$1"
done
