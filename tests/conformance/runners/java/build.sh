# shellcheck shell=bash
# Builds the Java runner against the shaded jar.
source scripts/lib.sh
source scripts/java.sh

need_java_jar
classes=$ROOT/build/conformance/java-classes
mkdir -p "$classes"
javac -Xlint:all -Werror -cp "$JAVA_JAR" -d "$classes" tests/conformance/runners/java/*.java
printf '#!/bin/bash\nexec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp %q Runner\n' \
    "$JAVA_JAR:$classes" >build/conformance/java
chmod +x build/conformance/java
