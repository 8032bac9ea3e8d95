# shellcheck shell=bash
# ./dev lint [FILE...]: the test steps named lint-*.
source scripts/steps.sh

run_steps 'lint-*' "$@"
