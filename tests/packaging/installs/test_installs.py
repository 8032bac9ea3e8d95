"""Each way of installing, outside the checkout and by the README's commands, ends with a lock."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from docs.readme import README, TOKEN, install_command, write_program
from harness import ROOT, Process, Redis, consistently, eventually

from ..support import run

DIST = ROOT / "build/dist"
INSTALL = README.split("\n## Install\n")[1].split("\n## ")[0]
FROM_DEBS, FROM_SOURCE = re.findall(r"```sh\n(.*?)```", INSTALL.replace("sudo ", ""), re.DOTALL)
RUN_C = f"{install_command('C', 'either install above')}; ./a.out"


def unpack_source(folder):
    folder.mkdir(exist_ok=True)
    run("tar", "-xf", *DIST.glob("*.tar.gz"), "-C", folder, "--strip-components=1")


class Tree:
    """A minimal Debian 12. Its systemctl only records what it is asked."""

    def __init__(self, path):
        self.path = path
        shutil.copytree(DIST, path / "dist")
        for language in ("c", "python"):
            write_program(language, path)
        (path / "run/systemd/system").mkdir(parents=True)
        (path / "etc/hosts").write_text("127.0.0.1 localhost\n")
        recorder = path / "usr/sbin/systemctl"  # Found before the real one.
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


@pytest.fixture(scope="session")
def clone(workplace):
    """What a user has after `git clone` and `./dev package`."""
    folder = workplace / "clone"
    unpack_source(folder)
    run("git", "init", folder)
    run("git", "-C", folder, "add", ".")
    author = ["-c", "user.name=test", "-c", "user.email=test@dlock.example"]
    run("git", "-C", folder, *author, "commit", "--no-gpg-sign", "--message", "Test")
    shutil.copytree(DIST, folder / "build/dist")
    return folder


def test_debs_install_upgrade_under_a_hold_and_purge(tree, redis, own):
    tree.run("cd /dist\n" + FROM_DEBS.replace("redis://redis.example:6379", redis.url()))
    assert tree.take_systemctl_calls() == ["enable"], "only the user starts it"
    assert tree.run("stat -c '%U %a' /etc/dlock/agent.env") == "root 600\n"
    agent = own(tree.start_unit())
    assert TOKEN.search(tree.run("dlock run a -c 'echo $DLOCK_TOKEN'", "alice"))
    assert TOKEN.search(tree.run("python3 main.py", "alice"))
    assert tree.run("dlock run a -- true || echo $?", "stranger") == "77\n"
    tree.run("apt-get install -y --no-install-recommends gcc libc6-dev pkg-config")
    assert TOKEN.search(tree.run(RUN_C))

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
    python = "PYTHONPATH=$(echo /usr/lib/python3.*/site-packages) python3 -B main.py"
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
    assert TOKEN.search(tree.run(f"export DLOCK_URL='{url}'; {RUN_C}"))

    # The Dockerfile's own steps, with what an engine adds to a container.
    recipe = (ROOT / "packaging/container/Dockerfile").read_text().replace("\\\n", "")
    tree.run("cd /source; rm -r build\n" + "\n".join(re.findall(r"^RUN (.*)", recipe, re.M)))
    tree.run("mkdir /image/{dev,proc}; cp /etc/hosts /image/etc")
    print("the image's size:", tree.run("du -sh /image"))
    enter = "mount -t proc proc /image/proc; mount --rbind /dev /image/dev; chroot --userspec=dlock"
    assert tree.run(f"{enter} /image dlock ping --wait 1m --url '{url}'") == "ready\n"


IN_A_VENV = f"{sys.executable} -m venv venv; . venv/bin/activate; %s >&2; python main.py"
IN_A_MAVEN_PROJECT = """%s >&2
    cp $DLOCK/bindings/java/src/test/consumer/pom.xml .
    mkdir -p src/main/java; mv Main.java src/main/java
    mvn compile dependency:copy-dependencies -DincludeGroupIds=io.dlock >&2
    java -cp 'target/classes:target/dependency/*' Main
"""
PROJECTS = {
    ("Python", "the wheel"): IN_A_VENV,
    ("Python", "git"): IN_A_VENV,
    ("Java", "the jar"): "%s",
    ("Java", "Maven"): IN_A_MAVEN_PROJECT,
    ("Go", "the module"): "go mod init first; %s; go run .",
}


@pytest.mark.parametrize(("client", "source"), PROJECTS)
def test_a_new_project_adds_a_client(client, source, clone, redis, start_agent, tmp_path):
    write_program(client.lower(), tmp_path)
    env = os.environ | {"DLOCK": str(clone), "DLOCK_URL": start_agent(redis.url(lease="2s")).url}
    script = PROJECTS[client, source] % install_command(client, source)
    assert TOKEN.search(run("bash", "-ec", script, cwd=tmp_path, env=env))
