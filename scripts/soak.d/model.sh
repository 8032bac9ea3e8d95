# shellcheck shell=bash
# Searches every configuration of the Spin model, the large ones too.
source scripts/lib.sh

need_packages build-essential spin python3
python3 tests/model/check.py "$@"
