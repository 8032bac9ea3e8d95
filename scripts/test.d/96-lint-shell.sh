# shellcheck shell=bash
# Shell scripts pass shellcheck, and no folder of Python tests is left out of the steps.
needs() {
    need_packages git shellcheck
}

run() {
    local folder
    sources '\.(sh|bash)$|^dev$|^\.ci/run$' "$@" | xargs -r shellcheck --external-sources
    for folder in $(sources '^tests/.*/test_[^/]*\.py$' "$@" | cut -d/ -f1,2 | sort -u); do
        grep -rqw "$folder" scripts/test.d scripts/soak.d || die "no step runs $folder"
    done
}
