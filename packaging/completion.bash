# shellcheck shell=bash
# Bash completion for dlock. Commands and options are read from its help.

_dlock() {
    local cur prev words cword index choices help
    _init_completion || return
    for ((index = 2; index < cword; index++)); do
        if [[ ${words[index]} == -- ]]; then
            if [[ ${words[1]} == run ]]; then _command_offset $((index + 1)); fi
            return
        fi
    done
    if ((cword == 1)); then
        choices=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
    else
        help=$("$1" help "${words[1]}")
        case $(sed -n "s/^  .\{4\}${prev//[^a-z-]/} \([A-Z]*\).*/\1/p" <<<"$help") in
        PATH) _filedir && return ;;
        GROUP) choices=$(compgen -g) ;;
        *) [[ $cur != -* ]] || choices=$(sed -n 's/^  .\{4\}\(--[a-z-]*\).*/\1/p' <<<"$help") ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$cur")
}

complete -F _dlock dlock
