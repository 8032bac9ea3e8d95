"""A host to install on."""

import platform
import re
import shutil

from docs.readme import write_program
from harness import ROOT, Process

from ..support import run

DIST = ROOT / "build/dist"
CONDA_PLATFORM = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[platform.machine()]


class Tree:
    """A minimal Debian 12. Its systemctl only records what it is asked."""

    def __init__(self, path):
        self.path = path
        shutil.copytree(DIST, path / "dist")
        write_program("c", path)
        (path / "run/systemd/system").mkdir(parents=True)
        (path / "etc/hosts").write_text("127.0.0.1 localhost\n")
        self.recorder = path / "usr/sbin/systemctl"  # Found before the real one.
        self.recorder.write_text('#!/bin/sh\necho "$*" >>/systemctl.log\n')
        self.recorder.chmod(0o755)
        self.run("apt-get update; useradd alice; useradd stranger")

    def command(self, script, user="root"):
        enter = ["unshare", f"--mount-proc={self.path}/proc", "chroot", self.path]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]
        env = "export DEBIAN_FRONTEND=noninteractive USER=alice"
        return [*enter, *become, "bash", "-ec", f"{env}\n{script}"]

    def run(self, script, user="root"):
        return run(*self.command(script, user))

    def add_toolchain(self):
        """GCC and CMake, newer than Debian's. The compiler is pointed at Debian's libraries."""
        prefix = self.path / "opt/toolchain"
        tools = [f"gcc_impl_{CONDA_PLATFORM}=16", "cmake=4.4"]
        run("micromamba", "create", "-y", "--copy", "-p", prefix, "-c", "conda-forge", *tools)
        self.run(r"""
            ln -s /opt/toolchain/bin/cmake /usr/local/bin
            rm -f /opt/toolchain/lib/gcc/*/*/specs
            arch=$(uname -m)-linux-gnu
            flags="--sysroot=/ -isystem /usr/include/$arch -B/usr/lib/$arch"
            cd /usr/local/bin
            printf '#!/bin/sh\nexec %s %s "$@"\n' /opt/toolchain/bin/*-gcc "$flags" >cc
            chmod +x cc
        """)

    def take_systemctl_calls(self):
        calls = self.run("cat /systemctl.log; : >/systemctl.log").splitlines()
        verbs = r"\b(enable|disable|start|stop|restart|try-restart)\b(?!-).*dlock"
        return [found[1] for call in calls if (found := re.search(verbs, call))]

    def our_files(self, folders):
        """Not padlock.so or landlock.h."""
        paths = self.run(f"find {folders} -name '*dlock*'").split()
        return [path for path in paths if re.search(r"\b(lib)?dlock", path)]

    def make_next_debs(self):
        """The same packages with a higher version, in /next."""
        self.run(r"""
            mkdir /next; cd /dist
            for deb in *.deb; do
                dpkg-deb --raw-extract $deb /next/$deb.d
                sed -Ei 's/^Version: .*/&+1/; s/(libdlock1 \(= [^)]*)/\1+1/' \
                    /next/$deb.d/DEBIAN/control
                dpkg-deb --build /next/$deb.d /next/$deb
            done
        """)

    def start_unit(self):
        """Does what the unit asks of systemd, less its sandbox."""
        script = """
            set -a; . /etc/dlock/agent.env; install -d -o dlock -g dlock /run/dlock; umask 077
            exec setpriv --reuid dlock --regid dlock --init-groups --no-new-privs \
                $(sed -n 's/^ExecStart=//p' /lib/systemd/system/dlock.service \
                    /usr/local/lib/systemd/system/dlock.service 2>/dev/null | head -1)
        """
        agent = Process(self.command(script))
        agent.wait_until(lambda: "listening" in agent.log(), "the agent listened")
        return agent
