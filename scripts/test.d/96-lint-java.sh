# shellcheck shell=bash
# Every Java file passes Checkstyle.
source scripts/java.sh

CLASSPATH_FILE=$ROOT/build/java/checkstyle.classpath

needs() {
    need_jdk
    [[ $CLASSPATH_FILE -nt bindings/java/lint/pom.xml ]] ||
        quietly maven -f bindings/java/lint dependency:build-classpath \
            -Dmdep.outputFile="$CLASSPATH_FILE" -Dmdep.regenerateFile
}

run() {
    sources '\.java$' "$@" | xargs -r java -XX:TieredStopAtLevel=1 -cp "$(<"$CLASSPATH_FILE")" \
        com.puppycrawl.tools.checkstyle.Main -c bindings/java/lint/checkstyle.xml
}
