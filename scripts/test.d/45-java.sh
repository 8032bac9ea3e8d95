# shellcheck shell=bash
# The Java binding's tests and Javadoc, then its README's examples in a new project that installs it.
source scripts/java.sh

needs() {
    need_java_jar
    need_build release
}

# Each java block of the README is a whole class.
test_readme() (
    project=$(mktemp -d)
    trap 'rm -rf "$project"' EXIT
    cp -r bindings/java/src/test/consumer/. "$project"
    awk -v folder="$project/src/test/java" '
        /^```java$/ { inside = 1; text = ""; next }
        inside && /^```$/ { inside = 0; printf "%s", text >(folder "/" class ".java") }
        inside { text = text $0 "\n" }
        inside && /^(public |final )*class / { sub(/.*class /, ""); class = $1 }
    ' bindings/java/README.md
    cd "$project" || exit
    quietly maven test -Ddlock.program="$ROOT/build/bin/dlock"
    grep -h '^Tests run' target/surefire-reports/{FlashSale,Consumer}Test.txt
)

# Arguments, such as -Dtest=AsyncTest, go to Maven, and leave out all but the JUnit tests.
run() {
    local tests=(-q -f bindings/java -DskipTests=false)
    if (($#)); then
        maven "${tests[@]}" test "$@"
    else
        maven "${tests[@]}" install javadoc:javadoc
        grep -h '^Tests run' bindings/java/target/surefire-reports/*.txt
        test_readme
    fi
}
