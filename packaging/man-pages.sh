#!/usr/bin/env bash
# man-pages.sh PROGRAM_FOLDER OUTPUT_FOLDER: a page for dlock and for each command, from --help.
set -euo pipefail
PATH=$1:$PATH
output=$2

# page NAME SUMMARY RELATED_PAGES
page() {
    local extra=$output/extra
    printf '[NAME]\n%s \\- %s\n[SEE ALSO]\n%s\n.PP\nThe manual is in /usr/share/doc/dlock.\n' \
        "${1/ /-}" "$2" "$3" >"$extra"
    # help2man wants "or:" before a second usage, titles every page DLOCK, and joins examples.
    help2man --no-info --include "$extra" --help-option "--help | sed '2s/^ *dlock/  or: &/'" "$1" |
        sed -e "s/^\.TH DLOCK /.TH $(tr 'a-z ' 'A-Z-' <<<"$1") /" -e 's/&$/&\n.br/' \
            >"$output/${1/ /-}.1"
    rm "$extra"
}

mkdir -p "$output"
pages=
while read -r command summary; do
    page "dlock $command" "${summary,}" 'dlock(1)'
    pages+="${pages:+, }dlock\\-$command(1)"
done < <(dlock --help | sed -n '/^Commands:/,/^$/s/^  //p')
page dlock 'distributed locks on Redis or ZooKeeper' "$pages"
