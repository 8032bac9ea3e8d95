# shellcheck shell=bash
# What the scripts share. Each need_* function does nothing when its need is already met.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/build/venv
cd "$ROOT"
mkdir -p build
export PATH=$VENV/bin:$PATH:/usr/local/go/bin
unset PYTHONDONTWRITEBYTECODE # The tests start Python thousands of times.

die() {
    echo "dev: $*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# in_turn RESOURCE COMMAND...: steps are prepared side by side, and share the package manager and
# the builds. While they are, NEEDS_MET is a folder that notes each command that has succeeded.
in_turn() {
    local status=0 met=${NEEDS_MET:+$NEEDS_MET/$(md5sum <<<"${*:2}")}
    {
        flock 8
        if [[ ! -f $met ]]; then
            "${@:2}"
            status=$? # For callers that have `set -e` off.
        fi
        [[ ! $met ]] || ((status)) || touch "$met"
        flock -u 8 # A daemon that the command started may still have the descriptor.
    } 8>"$ROOT/build/$1.lock"
    return "$status"
}

# need_version TOOL OLDEST COMMAND...: a toolchain is newer than Debian's, so it is not installed here.
need_version() {
    [[ $("${@:3}" 2>/dev/null) =~ [0-9]+(\.[0-9]+)* ]] &&
        printf '%s\n' "$2" "${BASH_REMATCH[0]}" | sort --check=quiet --version-sort && return
    die "install $1 $2 or later, and put $3 on the PATH"
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
    in_turn apt install_packages "$@"
}

install_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600)
    command -v dpkg-query >/dev/null ||
        die "this is not Debian or Ubuntu: install the equivalents of '$*' and use CMake directly"
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    quietly "${apt[@]}" update
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# need_pip NAME FILE PIP_ARGUMENT...: installs into the venv, again whenever FILE changes.
need_pip() {
    in_turn pip install_in_venv "$@"
}

install_in_venv() {
    local stamp=$VENV/$1.installed file=$2
    cmp -s "$file" "$stamp" && return
    if [[ ! -x $VENV/bin/pip ]]; then
        need_version Python 3.15 python3 --version
        python3 -m venv "$VENV"
        hash -r
    fi
    echo "Installing $file into build/venv"
    quietly "$VENV/bin/pip" install "${@:3}"
    cp "$file" "$stamp"
}

# The venv, with the Python binding.
need_binding() {
    need_pip binding bindings/python/pyproject.toml -e bindings/python
}

# The venv, with the Python binding and the test tools.
need_python() {
    need_pip tests tests/requirements.txt -r tests/requirements.txt
    [[ ! -f bindings/python/pyproject.toml ]] || need_binding
}

# Everything that tests/harness starts. Debian's zookeeper package adds only a system service to
# these jars.
need_servers() {
    need_version Java 25 java --version
    need_packages redis-server libzookeeper-java libslf4j-java openssl
}

# A test of something that only conda-forge has may be left out, and says so, on a machine without
# micromamba. In CI it never is.
with_conda_forge() {
    [[ ${CI:-} ]] || command -v micromamba >/dev/null
}

# Current Redis and Valkey, from conda-forge, in build/servers/{redis,valkey}/bin.
need_current_servers() {
    local name
    for name in redis valkey; do
        [[ -x build/servers/$name/bin/$name-server ]] && continue
        command -v micromamba >/dev/null || die "install micromamba, which fetches current $name"
        echo "Installing current $name into build/servers"
        quietly micromamba create -y -p "$ROOT/build/servers/$name" -c conda-forge "$name-server"
    done
}

# The toolchain and libraries of a C build.
need_compiler() {
    need_version GCC 16 cc -dumpversion
    need_version CMake 4.4 cmake --version
    need_packages build-essential ninja-build pkg-config libnng-dev libhiredis-dev \
        libzookeeper-mt-dev libprotobuf-c-dev protobuf-c-compiler libuv1-dev libssl-dev \
        libjansson-dev libbsd-dev uthash-dev libcmocka-dev
}

build_folder() {
    if [[ $1 == release ]]; then echo "$ROOT/build"; else echo "$ROOT/build/$1"; fi
}

# need_build release|asan|tsan|fuzz [TARGET...]
need_build() {
    in_turn "build-$1" build_with_cmake "$@"
}

build_with_cmake() {
    local folder options
    case $1 in
    release) options=(-DCMAKE_BUILD_TYPE=RelWithDebInfo) ;;
    asan) options=(-DCMAKE_BUILD_TYPE=Debug '-DDLOCK_SANITIZE=address,undefined') ;;
    tsan) options=(-DCMAKE_BUILD_TYPE=Debug -DDLOCK_SANITIZE=thread) ;;
    fuzz)
        need_packages clang-22 libclang-rt-22-dev
        options=(-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_COMPILER=clang-22
            '-DDLOCK_SANITIZE=fuzzer-no-link,address,undefined')
        ;;
    *) die "there is no build '$1': choose release, asan, tsan or fuzz" ;;
    esac
    folder=$(build_folder "$1")
    need_compiler
    # A folder that plain CMake has configured keeps its generator.
    CMAKE_GENERATOR=Ninja quietly cmake -B "$folder" "${options[@]}" -DDLOCK_TESTS=ON \
        -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
    quietly cmake --build "$folder" -j "$(nproc)" ${2:+--target "${@:2}"}
}

# run_pytest WORKERS FOLDER [PYTEST_ARGUMENT...]: a path among the arguments replaces FOLDER.
run_pytest() {
    pytest -c pyproject.toml -n "$1" -o "testpaths=$2" "${@:3}"
}

# The same, for tests that make namespaces and act as other users.
run_pytest_as_root() {
    ((EUID != 0)) || {
        run_pytest "$@"
        return
    }
    local status=0
    # shellcheck disable=SC2016
    sudo --preserve-env env "PATH=$PATH:/usr/sbin" bash -c \
        'source scripts/lib.sh; PYTHONDONTWRITEBYTECODE=1 run_pytest "$@" -p no:cacheprovider' \
        bash "$@" || status=$?
    rm -f build/install_manifest.txt
    return "$status"
}

# sources REGEX [FILE...]: the matching files among those given, or in the whole checkout.
sources() {
    local file
    git ls-files --cached --others --exclude-standard -- "${@:2}" | while read -r file; do
        if [[ $file =~ $1 && -f $file ]]; then echo "$file"; fi
    done
}
