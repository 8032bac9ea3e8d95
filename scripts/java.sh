# shellcheck shell=bash
# The Java toolchain and the binding's jar. Source scripts/lib.sh first.

# A copy, which Maven does not rewrite while another step is using it.
JAVA_JAR=$ROOT/build/java/dlock-client.jar

maven() {
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" mvn -B -ntp "$@"
}

# java_release JAVA_HOME: prints its major version.
java_release() {
    sed -n 's/^JAVA_VERSION="\([0-9]*\).*/\1/p' "$1/release" 2>/dev/null || true
}

need_jdk() {
    command -v mvn >/dev/null || need_packages maven
    [[ $(javac -version 2>/dev/null) =~ ^javac\ (1[7-9]|[2-9][0-9]) ]] ||
        need_packages openjdk-17-jdk-headless
}

# Prints the path of a `java` that has virtual threads, if there is one.
newer_java() {
    local home
    for home in "$ROOT/build/java/jdk21/lib/jvm" "${JAVA_HOME:-/nonexistent}" /usr/lib/jvm/*; do
        if [[ -x $home/bin/java && $(java_release "$home") -ge 21 ]]; then
            echo "$home/bin/java"
            return
        fi
    done
}

need_newer_java() {
    [[ -z $(newer_java) ]] || return 0
    if [[ $(apt-cache show openjdk-21-jre-headless 2>/dev/null) == *Version:* ]]; then
        need_packages openjdk-21-jre-headless
    elif with_conda_forge; then
        command -v micromamba >/dev/null || die "install JDK 21 or later, or micromamba to fetch it"
        echo "Installing JDK 21 into build/java"
        quietly micromamba create -y -p "$ROOT/build/java/jdk21" -c conda-forge openjdk=21
    fi
}

need_java_jar() {
    need_jdk
    mkdir -p build/java
    (
        flock 9
        [[ -f $JAVA_JAR &&
            -z $(find bindings/java/{pom.xml,src/main} proto/dlock -newer "$JAVA_JAR") ]] && exit
        quietly maven -f bindings/java package -Dmaven.test.skip
        cp bindings/java/target/dlock-client-*[0-9].jar "$JAVA_JAR.new"
        mv "$JAVA_JAR.new" "$JAVA_JAR"
    ) 9>build/java/lock
}
