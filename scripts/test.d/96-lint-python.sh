# shellcheck shell=bash
# ruff on all Python, and mypy --strict on the binding.
needs() {
    need_packages git
    need_python
}

run() {
    local status=0
    sources '\.pyi?$' "$@" | xargs -r ruff check --quiet --force-exclude || status=1
    sources '\.pyi?$' "$@" | xargs -r ruff format --quiet --force-exclude --diff || status=1
    if [[ $(sources '^bindings/python/.*\.py$' "$@") ]]; then mypy || status=1; fi
    return "$status"
}
