# shellcheck shell=bash
# What is particular to ZooKeeper: elections, logins, scale, and locks shared with Curator and kazoo.
source scripts/java.sh

needs() {
    need_servers
    need_python
    need_jdk
    need_build release
    local pom=tests/zookeeper/curator/pom.xml
    cmp -s $pom build/curator/pom.xml && return
    rm -rf build/curator
    quietly maven -f $pom org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DoutputDirectory="$ROOT/build/curator"
    cp $pom build/curator/
}

run() {
    run_pytest 3 tests/zookeeper "$@"
}
