# shellcheck shell=bash
# ./dev demo [--build-only]: Python, shell, Go and Java workers contend for one lock.
source scripts/lib.sh
source scripts/go.sh
source scripts/java.sh

demo=$ROOT/examples/demo
built=$ROOT/build/demo

echo "Building"
need_packages redis-server
need_build release
need_python
need_go
need_java_jar
quietly go -C "$demo" build -buildvcs=false -o "$built/worker" .
javac -cp "$JAVA_JAR" -d "$built" "$demo/Worker.java"

[[ ${1:-} != --build-only ]] || exit 0
PATH=$ROOT/build/bin:$PATH PYTHONPATH=tests exec python -u "$demo/demo.py" \
    "Python=python '$demo/worker.py'" "shell=sh '$demo/worker.sh'" "Go='$built/worker'" \
    "Java=java -cp '$JAVA_JAR:$built' Worker"
