# shellcheck shell=bash
# Redlock, and the key layouts beside redis-py, redsync and Redisson.
# shellcheck source=scripts/go.sh
source scripts/go.sh
# shellcheck source=scripts/java.sh
source scripts/java.sh

needs() {
    local out=$ROOT/build/interop
    need_servers
    need_python
    need_build release
    need_go
    need_jdk
    mkdir -p "$out"
    quietly go build -C tests/interop/redsync -o "$out/redsync"
    [[ $out/classpath -nt tests/interop/redisson/pom.xml ]] ||
        quietly maven -f tests/interop/redisson dependency:build-classpath \
            -Dmdep.outputFile="$out/classpath" -Dmdep.regenerateFile
    quietly javac -proc:none -cp "$(<"$out/classpath")" -d "$out" tests/interop/redisson/Peer.java
}

run() {
    run_pytest 4 'tests/interop tests/redlock' "$@"
}
