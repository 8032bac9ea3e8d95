# shellcheck shell=bash
# ./dev bench. The driver calls back with --build LANGUAGE..., so only what it will run is built.
source scripts/lib.sh
source scripts/go.sh
source scripts/java.sh

WORKERS=tests/benchmarks/workers
PROGRAMS=$ROOT/build/bench

build_java_worker() {
    local out=$PROGRAMS/java
    need_java_jar
    if ! cmp -s "$WORKERS/java/pom.xml" "$out/pom.xml"; then
        rm -rf "$out"
        quietly maven -f "$WORKERS/java" -DoutputDirectory="$out/lib" \
            org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies
        cp "$WORKERS/java/pom.xml" "$out/"
    fi
    [[ -f $out/Worker.class && -z $(find "$WORKERS/java" "$JAVA_JAR" -newer "$out/Worker.class") ]] ||
        quietly javac -proc:none -d "$out" -cp "$out/lib/*:$JAVA_JAR" "$WORKERS"/java/*.java
}

build_workers() {
    need_servers
    need_build release
    for language; do
        case $language in
        python | asyncio)
            need_pip bench tests/benchmarks/requirements.txt -r tests/benchmarks/requirements.txt \
                --upgrade --target "$PROGRAMS/python"
            ;;
        go)
            need_go
            quietly go -C "$WORKERS/go" build -o "$PROGRAMS/go-worker" .
            ;;
        java) build_java_worker ;;
        esac
    done
}

need_python
if [[ ${1:-} == --build ]]; then
    build_workers "${@:2}"
else
    PYTHONPATH=tests exec python -m benchmarks "$@"
fi
