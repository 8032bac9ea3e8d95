# shellcheck shell=bash
# The Java toolchain and the binding's jar. Source scripts/lib.sh first.

# A copy, which Maven does not rewrite while another step is using it.
JAVA_JAR=$ROOT/build/java/dlock-client.jar

maven() {
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" \
        in_turn maven mvn -B -ntp "$@"
}

need_jdk() {
    need_version Java 25 javac -version
    need_version Maven 3.10 mvn -B -version
}

need_java_jar() {
    need_jdk
    in_turn jar build_java_jar
}

build_java_jar() {
    mkdir -p build/java
    [[ -f $JAVA_JAR &&
        -z $(find bindings/java/{pom.xml,src/main} proto/dlock -newer "$JAVA_JAR") ]] && return
    quietly maven -f bindings/java package -Dmaven.test.skip
    cp bindings/java/target/dlock-client-*[0-9].jar "$JAVA_JAR.new"
    mv "$JAVA_JAR.new" "$JAVA_JAR"
}
