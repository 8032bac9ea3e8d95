"""Runs a manifest's containers as a kubelet would, from the image's files and with no engine."""

import json
import os
import signal
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, Process, eventually, scratch_folder

from .support import PACKAGING, run

VALIDATOR = ROOT / "build/manifests"

# In new namespaces: IMAGE HOST_NAME [FOLDER MOUNT_POINT ro|rw]... -- COMMAND...
ENTER = """
image=$1; hostname "$2"; shift 2
mount --bind -o ro "$image" "$image"
mount -t proc proc "$image/proc"
mount --rbind /dev "$image/dev"
while [ "$1" != -- ]; do mount --bind -o "$3" "$1" "$image$2"; shift 3; done
shift; exec "$@"
"""


def render(name):
    return run("kubectl", "kustomize", PACKAGING / "kubernetes" / name)


def pod_spec(name):
    objects = json.loads(run(VALIDATOR, input=render(name)))
    return next(each["spec"]["template"]["spec"] for each in objects if "spec" in each)


def make_image():
    image = scratch_folder("image")
    image.chmod(0o755)
    run(PACKAGING / "container/gather.sh", BUILD, image)
    for mount_point in ("proc", "dev", "etc/dlock"):
        (image / mount_point).mkdir()
    return image


class Container(Process):
    """Process 1 of its own mount, PID and host name namespaces, as the spec's user."""

    def __init__(self, image, spec, pod, volumes, env=None, group=None):
        assert os.geteuid() == 0, "only root can run containers as other users"
        mounts = []
        for mount in spec["volumeMounts"]:
            access = "ro" if mount.get("readOnly") else "rw"
            mounts += [volumes[mount["name"]], mount["mountPath"], access]
        user = spec["securityContext"]
        self._become = ["chroot", f"--userspec={user['runAsUser']}:{user['runAsGroup']}"]
        self._become += [f"--groups={group or ''}", image]
        unshare = ["unshare", "--mount", "--pid", "--uts", "--fork", "--kill-child"]
        command = [*unshare, "sh", "-ec", ENTER, "sh", image, pod, *mounts, "--", *self._become]
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "DLOCK_URL": ""} | (
            env or {}
        )
        super().__init__([*command, "dlock", *spec["args"]], env)
        self.init = self.wait_until(self._find_init, "the container started")

    def _find_init(self):
        for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
            if Path(f"/proc/{pid}/comm").read_text() == "dlock\n":
                return int(pid)
        return None

    def execute(self, *command):
        enter = ["nsenter", f"--target={self.init}", "--mount", "--pid", "--uts", *self._become]
        return subprocess.run([*enter, *command], env=self.env, capture_output=True, text=True)

    def succeeds(self, *command):
        return self.execute(*command).returncode == 0

    def wait_for_success(self, *command):
        eventually(lambda: self.succeeds(*command), command)

    def stop(self, number=signal.SIGTERM):
        os.kill(self.init, number)
