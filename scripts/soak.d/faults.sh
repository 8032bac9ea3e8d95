# shellcheck shell=bash
# Kills, pauses and partitions clients, agents and servers for ten minutes on each topology.
source scripts/lib.sh

bash tests/faults/build.sh
PYTHONPATH=tests exec "$VENV/bin/python" -m faults.soak "$@"
