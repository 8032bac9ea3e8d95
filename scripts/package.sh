# shellcheck shell=bash
# ./dev package [deb|rpm|wheel|jar]...: makes packages in build/dist, all by default, and lints them.
# The debs, rpms and wheel are built from the source archive, which shows that it is complete.
source scripts/lib.sh
source scripts/java.sh

umask 022
VERSION=$(sed -n 's/^#define DLOCK_VERSION "\(.*\)"/\1/p' libdlock/include/dlock.h)
DIST=$ROOT/build/dist
WORK=$ROOT/build/package
ARCHIVE=$DIST/dlock-$VERSION.tar.gz

make_archive() {
    need_packages git
    sources . | tar --create --gzip --file "$ARCHIVE" --verbatim-files-from --files-from - \
        --transform "s,^,dlock-$VERSION/,S" --owner 0 --group 0 --numeric-owner --mode go=rX \
        --mtime "@$(git log -1 --format=%ct)"
}

make_deb() {
    need_compiler
    need_packages cmake debhelper help2man lintian
    tar --extract --file "$ARCHIVE"
    cp -r "dlock-$VERSION/packaging/debian" "dlock-$VERSION"
    (cd "dlock-$VERSION" && DEB_BUILD_OPTIONS=noautodbgsym quietly dpkg-buildpackage --build=binary --no-sign)
    cp ./*.deb "$DIST"
    lintian --allow-root --fail-on error,warning ./*.deb
}

make_rpm() {
    need_compiler
    need_packages help2man rpm rpmlint
    # --nodeps: rpm does not know what dpkg has installed.
    quietly rpmbuild -ba --nodeps "$ROOT/packaging/rpm/dlock.spec" \
        --define "_topdir $PWD" --define "_sourcedir $DIST" --define "_dbpath $PWD/database" \
        --define "_buildhost dlock.example" \
        --define "packager $(sed -n 's/^Maintainer: //p' "$ROOT/packaging/debian/control")"
    cp RPMS/*/*.rpm SRPMS/*.rpm "$DIST"
    rpmlint --strict --config "$ROOT/packaging/rpm/rpmlint.toml" RPMS/*/* SRPMS/*
}

make_wheel() {
    tar --extract --file "$ARCHIVE"
    local source=$PWD/dlock-$VERSION/bindings/python
    cd "$ROOT"
    need_binding
    quietly pip wheel --no-deps --wheel-dir "$DIST" "$source"
}

make_jar() {
    cd "$ROOT"
    need_java_jar
    cp "$JAVA_JAR" "$DIST/dlock-client-$VERSION.jar"
}

if (($# == 0)); then
    rm -rf "$DIST"
    set -- deb rpm wheel jar
fi
for kind; do
    [[ $kind =~ ^(deb|rpm|wheel|jar)$ ]] || die "there is no package '$kind': choose deb, rpm, wheel or jar"
done
mkdir -p "$DIST"
make_archive
for kind; do
    echo "Making the $kind"
    rm -rf "${WORK:?}/$kind"
    mkdir -p "$WORK/$kind"
    cd "$WORK/$kind"
    "make_$kind"
done
ls -1 "$DIST"
