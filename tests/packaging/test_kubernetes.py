"""The manifests are valid, and the pods that they describe work."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import Redis, consistently, eventually, scratch_folder

from .pods import VALIDATOR, Container, make_image, pod_spec, render
from .support import PACKAGING, run

POD = "shop-7d9f-x2x4q"
LEASE = "4s"
# It takes a second to stop, and then releases.
JOB = "trap 'sleep 1; exit 0' TERM; echo holding; while :; do sleep 0.1; done"


@pytest.fixture(scope="session")
def image():
    """With a shell, for the application. The agent needs none: see `bare_image`."""
    image = make_image()
    for program in ("sh", "sleep"):
        shutil.copy(shutil.which(program), image / "usr/local/bin")
    return image


@pytest.fixture(scope="session")
def bare_image():
    return make_image()


@pytest.fixture(scope="session")
def sidecar():
    return pod_spec("sidecar")


class Node:
    def __init__(self, own, bare_image, image, sidecar):
        self.own, self.agent_image, self.image, self.sidecar = own, bare_image, image, sidecar
        self.redis = own(Redis(password="s3cret"))
        self.socket_folder, secret = scratch_folder("socket"), scratch_folder("secret")
        self.volumes = {"dlock-socket": self.socket_folder, "dlock-password": secret}
        (secret / "password").write_text("s3cret\n")
        (secret / "password").chmod(0o644)
        secret.chmod(0o755)
        self.socket_folder.chmod(0o777)

    def start_agent(self, spec, kind):
        settings = (PACKAGING / "kubernetes" / kind / "kustomization.yaml").read_text()
        url = re.search(r"DLOCK_BACKEND=(\S+)", settings)[1]
        env = {"DLOCK_BACKEND": f"{url.replace('redis:6379', self.redis.address)}&lease={LEASE}"}
        agent = self.own(Container(self.agent_image, spec, "agent-pod", self.volumes, env))
        agent.wait_for_success(*spec["startupProbe"]["exec"]["command"])
        return agent

    def start_application(self, group=None):
        spec = self.sidecar["containers"][0] | {"args": ["run", "job", "--", "sh", "-c", JOB]}
        application = self.own(Container(self.image, spec, POD, self.volumes, group=group))
        application.wait_for_log("holding")
        return application


@pytest.fixture
def node(own, bare_image, image, sidecar):
    return Node(own, bare_image, image, sidecar)


def holders(container):
    status = json.loads(container.execute("dlock", "status", "--json").stdout)
    return [holder for lock in status["locks"] for holder in lock["holders"]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("restartPolicy:", "restartpolicy:"),
        ("replicas: 2", "replicas: two"),
        ("apps/v1", "apps/v2"),
    ],
)
def test_the_validator_is_strict(old, new):
    text = render("sidecar").replace(old, new)
    done = subprocess.run([VALIDATOR], input=text, text=True, capture_output=True)
    assert done.returncode == 1
    assert new.partition(":")[0] in done.stderr


def test_the_sidecar_is_native_and_alone_has_the_password(sidecar):
    [agent], [application] = sidecar["initContainers"], sidecar["containers"]
    assert agent["restartPolicy"] == "Always"
    assert "readinessProbe" not in agent, "a server's outage would take the pod out of service"
    assert [mount["name"] for mount in application["volumeMounts"]] == ["dlock-socket"]
    user = "USER {runAsUser}:{runAsGroup}".format(**agent["securityContext"])
    assert user in (PACKAGING / "container/Dockerfile").read_text()


def test_a_pod_that_is_signalled_all_at_once_releases_its_lock(node, sidecar, start_agent):
    agent = node.start_agent(sidecar["initContainers"][0], "sidecar")
    application = node.start_application()
    elsewhere = start_agent(node.redis.url(lease=LEASE))
    assert re.search(rf"job +held +{POD} +[1-9]", elsewhere.run("status").stdout)
    assert application.execute("dlock", "break", "job").returncode == 77

    agent.stop()
    application.stop()
    assert (application.wait(), agent.wait()) == (0, 0)
    assert "holds stay" not in agent.log()
    assert elsewhere.run("run", "--nonblock", "job", "--", "true").returncode == 0


def test_the_sidecar_frees_a_killed_application_and_outlives_its_server(node, sidecar):
    [spec] = sidecar["initContainers"]
    agent = node.start_agent(spec, "sidecar")
    node.start_application().stop(signal.SIGKILL)
    eventually(lambda: not holders(agent))

    node.redis.kill()
    eventually(lambda: not agent.succeeds("dlock", "ping"))
    assert agent.succeeds(*spec["livenessProbe"]["exec"]["command"])
    agent.stop(signal.SIGKILL)
    agent.wait()
    assert node.start_agent(spec, "sidecar").running


def test_a_daemonset_update_keeps_every_hold(node):
    pod = pod_spec("daemonset")
    [spec] = pod["containers"]
    node.socket_folder.chmod(0o755)
    run(*pod["initContainers"][0]["command"][:-1], node.socket_folder)
    old = node.start_agent(spec, "daemonset")
    application = node.start_application(group=os.stat(node.socket_folder).st_gid)
    [before] = holders(application)

    new = node.start_agent(spec, "daemonset")
    new.wait_for_log("waiting for the agent")
    old.stop()
    assert old.wait() == 0
    new.wait_for_log("listening")
    consistently(lambda: application.running, 4)
    assert [(each["host"], each["token"]) for each in holders(new)] == [(POD, before["token"])]
