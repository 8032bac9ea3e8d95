# shellcheck shell=bash
# ./dev demo [--build-only]: Python and shell workers, and Go and Java ones if those are installed.
source scripts/lib.sh
source scripts/go.sh
source scripts/java.sh

demo=$ROOT/examples/demo
built=$ROOT/build/demo

echo "Building"
need_packages redis-server
need_build release
need_python
workers=("Python=python '$demo/worker.py'" "shell=sh '$demo/worker.sh'")

if command -v go >/dev/null; then
    need_go
    quietly go -C "$demo" build -buildvcs=false -o "$built/worker" .
    workers+=("Go='$built/worker'")
fi
if command -v mvn >/dev/null && command -v javac >/dev/null; then
    need_java_jar
    javac -cp "$JAVA_JAR" -d "$built" "$demo/Worker.java"
    workers+=("Java=java -cp '$JAVA_JAR:$built' Worker")
fi

[[ ${1:-} != --build-only ]] || exit 0
PATH=$ROOT/build/bin:$PATH PYTHONPATH=tests exec python -u "$demo/demo.py" "${workers[@]}"
