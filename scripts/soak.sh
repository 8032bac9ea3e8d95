# shellcheck shell=bash
# ./dev soak [NAME [ARGUMENT...]]: the long tests in scripts/soak.d, one after another.
source scripts/lib.sh

if (($# == 0)); then
    for file in scripts/soak.d/*.sh; do bash "$file"; done
elif [[ -f scripts/soak.d/$1.sh ]]; then
    exec bash "scripts/soak.d/$1.sh" "${@:2}"
else
    die "there is no soak '$1': choose from $(basename -as .sh scripts/soak.d/*.sh | xargs)"
fi
