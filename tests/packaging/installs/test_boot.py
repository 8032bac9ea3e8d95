"""The debs under a running systemd, in an emulated machine with no network."""

import platform
import shutil
from pathlib import Path

import pytest

from docs.readme import FROM_DEBS

from ..support import run

# Long, since an emulated agent is slow to start.
BACKEND = "redis://localhost?lease=30s"
# This kernel needs no modules to mount an NVMe disk, and so no initial RAM disk.
PREPARE = """
    apt-get install -y --no-install-recommends systemd-sysv redis-server /dist/*.deb
    apt-get purge -y dlock libdlock1 libdlock-dev
    kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/ *Depends: //p')
    apt-get download $kernel
    dpkg-deb --fsys-tarfile $kernel*.deb | tar -xO --wildcards './boot/vmlinuz-*' >/kernel
    apt-get clean; rm -r $kernel*.deb /var/lib/apt/lists/* /run/systemd
"""
KERNEL_OPTIONS = (
    "root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 systemd.run=/under_systemd.sh "
    "systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force"
)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulated machine is x86-64")
def test_the_unit_serves_and_keeps_a_hold_through_restarts(tree, workplace):
    tree.make_next_debs()
    tree.run(PREPARE)
    tree.recorder.unlink()
    (tree.path / "install.sh").write_text(FROM_DEBS.replace("redis://redis.example:6379", BACKEND))
    shutil.copy(Path(__file__).with_name("under_systemd.sh"), tree.path)
    disk = workplace / "disk"
    run("mkfs.ext4", "-d", tree.path, disk, "2G")

    machine = ["-m", "1G", "-nic", "none", "-nographic", "-no-reboot", "-device"]
    machine += ["nvme,drive=root,serial=1", "-drive", f"file={disk},format=raw,if=none,id=root"]
    boot = ["-kernel", tree.path / "kernel", "-append", KERNEL_OPTIONS]
    console = run("qemu-system-x86_64", *machine, *boot, input="", errors="replace", timeout=1000)
    print(console)
    assert "every step passed" in console
