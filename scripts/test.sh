# shellcheck shell=bash
# ./dev test [--list | STEP [ARGUMENT...]]
source scripts/steps.sh

if (($# == 0)); then
    run_steps '*'
elif [[ $1 == --list ]]; then
    for file in scripts/test.d/*.sh; do
        printf '%-24s %s\n' "$(step_name "$file")" "$(sed -n '2s/^# //p' "$file")"
    done
else
    file=$(compgen -G "scripts/test.d/[0-9][0-9]-$1.sh") ||
        die "there is no step '$1': ./dev test --list names them"
    call "$file" needs
    call "$file" run "${@:2}"
fi
