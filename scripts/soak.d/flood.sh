# shellcheck shell=bash
# Measures how far one flooding client delays another's grants. Run it on a quiet machine.
source scripts/lib.sh

need_servers
need_python
need_build release
PYTHONPATH=tests python -m agent.flood_delay
