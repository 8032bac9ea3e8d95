#!/usr/bin/env bash
# gather.sh BUILD_FOLDER IMAGE_FOLDER: the image's files. They are the program, the libraries that
# it loads, and the certificate authorities where OpenSSL looks for them.
set -euo pipefail
umask 022
image=$(realpath -m "$2")

cmake --install "$1" --prefix "$image/usr/local" --strip
rm -r "${image:?}"/usr/local/{include,share} "$image"/usr/local/lib/{cmake,pkgconfig,sys*}
ldd "$image/usr/local/bin/dlock" | grep -o '/[^ ]*' | grep -v libdlock |
    xargs cp --dereference --parents --target-directory "$image"
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$image/usr/lib/ssl/cert.pem"
mkdir -p "$image/etc" "$image/run/dlock"
echo 'dlock:x:65532:65532:dlock agent:/:/nonexistent' >"$image/etc/passwd"
echo 'dlock:x:65532:' >"$image/etc/group"
