"""Each way of installing, outside the checkout and by the README's commands, ends with a lock."""

import os
import re
import shutil
import sys

import pytest

from docs.readme import FROM_DEBS, FROM_SOURCE, TOKEN, install_command, write_program
from harness import ROOT, Process, Redis, consistently, eventually

from ..support import run
from .tree import DIST

RUN_C = f"{install_command('C', 'either install above')}; ./a.out"


def unpack_source(folder):
    folder.mkdir(exist_ok=True)
    run("tar", "-xf", *DIST.glob("*.tar.gz"), "-C", folder, "--strip-components=1")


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
    assert tree.run("dlock run a -- true || echo $?", "stranger") == "77\n"
    tree.run("apt-get install -y --no-install-recommends gcc libc6-dev pkg-config")
    assert TOKEN.search(tree.run(RUN_C))

    holder = own(Process(tree.command("dlock run b -c 'echo $DLOCK_TOKEN; sleep 999'", "alice")))
    token = eventually(lambda: TOKEN.search(holder.log()))[0]
    tree.make_next_debs()
    assert "unmet dependencies" in tree.run("apt-get install -y /next/dlock_*.deb 2>&1 || :")
    tree.run("apt-get install -y /next/*.deb")
    assert tree.take_systemctl_calls() == ["try-restart"]
    assert agent.terminate() == 0
    agent = own(tree.start_unit())
    consistently(lambda: holder.running, 10)
    assert token in tree.run("dlock status", "alice")

    assert "/usr/bin/dlock" in tree.our_files("/usr")
    tree.run("apt-get remove -y dlock")
    assert tree.take_systemctl_calls() == ["stop"]
    agent.terminate()
    tree.run("apt-get purge -y dlock libdlock1 libdlock-dev")
    assert tree.our_files("/etc /run /usr /var/lib") == []


def test_rpms_install_and_erase(tree, redis, own):
    libraries = run("dpkg-deb", "--field", *DIST.glob("libdlock1_*.deb"), "Depends").strip()
    others = "libnng1, libjansson4, rpm, systemd"
    tree.run(f"apt-get satisfy -y --no-install-recommends '{libraries}, {others}'")
    tree.run("echo /usr/lib64 >/etc/ld.so.conf.d/rpm.conf; rm /dist/*.src.rpm")
    tree.run("rpm --install --nodeps /dist/*.rpm; rpm --verify --nodeps dlock libdlock1")
    assert (tree.path / "usr/share/man/man1/dlock.1.gz").exists()
    tree.run(f"echo 'DLOCK_BACKEND={redis.url(lease='2s')}' >>/etc/dlock/agent.env")
    agent = own(tree.start_unit())
    assert TOKEN.search(tree.run("dlock run a -c 'echo $DLOCK_TOKEN'"))
    agent.terminate()
    tree.run("rpm --erase dlock libdlock1 libdlock-devel")
    assert tree.take_systemctl_calls() == ["try-restart", "disable"]
    assert tree.our_files("/usr") == []


def test_source_installs_and_makes_the_images_files(tree, redis, own):
    unpack_source(tree.path / "source")
    tree.add_toolchain()
    tree.run(f"cd /source\n{FROM_SOURCE}")
    url = redis.url(lease="2s").replace("127.0.0.1", "localhost")
    assert TOKEN.search(tree.run(f"dlock run --url '{url}' a -c 'echo $DLOCK_TOKEN'", "alice"))
    assert TOKEN.search(tree.run(f"export DLOCK_URL='{url}'; {RUN_C}"))

    # The Dockerfile's own steps, with what an engine adds to a container.
    recipe = (ROOT / "packaging/container/Dockerfile").read_text().replace("\\\n", "")
    steps = re.findall(r"^RUN (.*)", recipe.split(" AS build\n")[1], re.M)
    tree.run("cd /source; rm -r build\n" + "\n".join(steps))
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
