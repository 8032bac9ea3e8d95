"""Each way of installing, outside the checkout and by the README's commands, ends with a lock."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, Process, Redis, consistently, eventually, scratch_folder

from ..support import run

DIST = ROOT / "build/dist"
INSTALL = (ROOT / "README.md").read_text().split("\n## Install\n")[1].split("\n## ")[0]
FROM_DEBS, FROM_SOURCE = re.findall(r"```sh\n(.*?)```", INSTALL.replace("sudo ", ""), re.DOTALL)
TOKEN = re.compile(r"\b\d{15,}\b")
PYTHON = "import dlock; print(dlock.Client().acquire('python', wait=60).token)"
C = """#include <dlock.h>
#include <stdio.h>
int main(void) {
    dlock_client *client; dlock_hold *hold;
    if (dlock_open(&client, 0, 0, 0) || dlock_acquire(&hold, client, "c", 0, 0)) return 1;
    printf("%llu", (unsigned long long)dlock_hold_token(hold));
}"""
JAVA = """class First { public static void main(String[] none) throws Exception {
    try (var client = io.dlock.DlockClient.create(); var hold = client.acquire("java")) {
        System.out.println(hold.token());
    }
}}"""
GO = """package main
import ("context"; "fmt"; "dlock.example/dlock")
func main() {
    client, err := dlock.New(""); if err != nil { panic(err) }
    hold, err := client.Lock(context.Background(), "go"); if err != nil { panic(err) }
    fmt.Println(hold.Token())
}"""


def readme_command(start):
    return re.search(rf"`({start}.*?)`", INSTALL)[1]


def unpack_source(folder):
    folder.mkdir(exist_ok=True)
    run("tar", "-xf", *DIST.glob("*.tar.gz"), "-C", folder, "--strip-components=1")


class Tree:
    """A minimal Debian 12. Its systemctl only records what it is asked."""

    def __init__(self, path):
        self.path = path
        shutil.copytree(DIST, path / "dist")
        (path / "run/systemd/system").mkdir(parents=True)
        recorder = path / "usr/local/sbin/systemctl"
        recorder.write_text('#!/bin/sh\necho "$*" >>/systemctl.log\n')
        recorder.chmod(0o755)
        self.run("apt-get update; useradd alice; useradd stranger")

    def command(self, script, user="root"):
        enter = ["unshare", f"--mount-proc={self.path}/proc", "chroot", self.path]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]
        env = "export DEBIAN_FRONTEND=noninteractive USER=alice"
        return [*enter, *become, "bash", "-ec", f"{env}\n{script}"]

    def run(self, script, user="root"):
        return run(*self.command(script, user))

    def take_systemctl_calls(self):
        calls = self.run("cat /systemctl.log; : >/systemctl.log").splitlines()
        verbs = r"\b(enable|disable|start|stop|restart|try-restart)\b(?!-).*dlock"
        return [found[1] for call in calls if (found := re.search(verbs, call))]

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


@pytest.fixture(scope="session")
def workplace():
    with tempfile.TemporaryDirectory(prefix="dlock-installs-", dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def clean_tree(workplace):
    run("debootstrap", "--variant=minbase", "bookworm", workplace / "clean")
    (workplace / "clean/etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
    return workplace / "clean"


@pytest.fixture
def tree(clean_tree, request):
    path = clean_tree.with_name(request.node.name)
    run("cp", "-a", clean_tree, path)
    return Tree(path)


@pytest.fixture
def redis(own):
    return own(Redis(password="s3cret"))


@pytest.fixture
def outside(redis, start_agent):
    """Runs a script in an empty folder, which it also offers, with an agent on Redis."""
    folder = scratch_folder("user")
    env = os.environ | {"DLOCK_URL": start_agent(redis.url(lease="2s")).url, "DIST": str(DIST)}
    return folder, lambda script: run("bash", "-ec", script, cwd=folder, env=env)


def test_debs_install_upgrade_under_a_hold_and_purge(tree, redis, own):
    tree.run("cd /dist\n" + FROM_DEBS.replace("redis://redis.example:6379", redis.url()))
    assert tree.take_systemctl_calls() == ["enable"], "only the user starts it"
    assert tree.run("stat -c '%U %a' /etc/dlock/agent.env") == "root 600\n"
    agent = own(tree.start_unit())
    assert TOKEN.search(tree.run("dlock run a -c 'echo $DLOCK_TOKEN'", "alice"))
    assert TOKEN.search(tree.run(f'python3 -c "{PYTHON}"', "alice"))
    assert tree.run("dlock run a -- true || echo $?", "stranger") == "77\n"
    (tree.path / "first.c").write_text(C)
    tree.run("apt-get install -y --no-install-recommends gcc libc6-dev pkg-config")
    assert TOKEN.search(tree.run("gcc first.c $(pkg-config --cflags --libs dlock); ./a.out"))

    holder = own(Process(tree.command("dlock run b -c 'echo $DLOCK_TOKEN; sleep 999'", "alice")))
    token = eventually(lambda: TOKEN.search(holder.log()))[0]
    tree.run(r"""
        mkdir /next; cd /dist
        for deb in *.deb; do
            dpkg-deb --raw-extract $deb /next/$deb.d
            sed -Ei 's/^Version: .*/&+1/; s/(libdlock1 \(= [^)]*)/\1+1/' /next/$deb.d/DEBIAN/control
            dpkg-deb --build /next/$deb.d /next/$deb
        done
    """)
    assert "unmet dependencies" in tree.run("apt-get install -y /next/dlock_*.deb 2>&1 || :")
    tree.run("apt-get install -y /next/*.deb")
    assert tree.take_systemctl_calls() == ["try-restart"]
    assert agent.terminate() == 0
    agent = own(tree.start_unit())
    consistently(lambda: holder.running, 10)
    assert token in tree.run("dlock status", "alice")

    tree.run("apt-get remove -y dlock")
    assert tree.take_systemctl_calls() == ["stop"]
    agent.terminate()
    tree.run("apt-get purge -y dlock libdlock1 libdlock-dev python3-dlock")
    assert tree.run("find /etc /run /usr /var/lib -iname '*dlock*' ! -iname '*deadlock*'") == ""


def test_rpms_install_and_erase(tree, redis, own):
    libraries = run("dpkg-deb", "--field", *DIST.glob("libdlock1_*.deb"), "Depends").strip()
    others = "libnng1, libjansson4, python3-protobuf, rpm, systemd"
    tree.run(f"apt-get satisfy -y --no-install-recommends '{libraries}, {others}'")
    tree.run("echo /usr/lib64 >/etc/ld.so.conf.d/rpm.conf; rm /dist/*.src.rpm")
    tree.run("rpm --install --nodeps /dist/*.rpm; rpm --verify --nodeps dlock libdlock1")
    assert (tree.path / "usr/share/man/man1/dlock.1.gz").exists()
    tree.run(f"echo 'DLOCK_BACKEND={redis.url(lease='2s')}' >>/etc/dlock/agent.env")
    agent = own(tree.start_unit())
    assert TOKEN.search(tree.run("dlock run a -c 'echo $DLOCK_TOKEN'"))
    python = f'PYTHONPATH=$(echo /usr/lib/python3.*/site-packages) python3 -Bc "{PYTHON}"'
    assert TOKEN.search(tree.run(python))
    agent.terminate()
    tree.run("rpm --erase dlock libdlock1 libdlock-devel python3-dlock")
    assert tree.take_systemctl_calls() == ["try-restart", "disable"]
    assert tree.run("find /usr -iname '*dlock*' ! -iname '*deadlock*'") == ""


def test_source_installs_and_makes_the_images_files(tree, redis, own):
    unpack_source(tree.path / "source")
    tree.run(f"cd /source\n{FROM_SOURCE}")
    url = redis.url(lease="2s").replace("127.0.0.1", "localhost")
    assert TOKEN.search(tree.run(f"dlock run --url '{url}' a -c 'echo $DLOCK_TOKEN'", "alice"))
    (tree.path / "first.c").write_text(C)
    tree.run("gcc first.c $(pkg-config --cflags --libs dlock)")
    assert TOKEN.search(tree.run(f"DLOCK_URL='{url}' ./a.out"))

    # The Dockerfile's own steps, with what an engine adds to a container.
    recipe = (ROOT / "packaging/container/Dockerfile").read_text().replace("\\\n", "")
    tree.run("cd /source; rm -r build\n" + "\n".join(re.findall(r"^RUN (.*)", recipe, re.M)))
    tree.run("mkdir /image/{dev,proc}; echo 127.0.0.1 localhost >/image/etc/hosts")
    enter = "mount -t proc proc /image/proc; mount --rbind /dev /image/dev; chroot --userspec=dlock"
    assert tree.run(f"{enter} /image dlock ping --wait 1m --url '{url}'") == "ready\n"


def test_the_wheel(outside):
    _, shell = outside
    shell(f"{sys.executable} -m venv venv; cp $DIST/*.whl .")
    script = f'. venv/bin/activate; {readme_command("pip install")} >&2; python -c "{PYTHON}"'
    assert TOKEN.search(shell(script))


def test_the_jar(outside):
    folder, shell = outside
    (folder / "First.java").write_text(JAVA)
    assert TOKEN.search(shell(f"java -cp $DIST/{readme_command('dlock-client')} First.java"))


def test_the_go_module(outside):
    folder, shell = outside
    unpack_source(folder / "_dlock")
    (folder / "main.go").write_text(GO)
    shell("go mod init first; " + readme_command("go mod").replace("/path/to/dlock", "./_dlock"))
    assert TOKEN.search(shell("go run ."))
