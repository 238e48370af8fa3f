"""Builds the guest, once, from Debian's packages: its stock kernel and a small initramfs."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = "qemu-system-x86 busybox-static cpio kmod make linux-headers-amd64"
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "msr", "intel_uncore", "rapl"]
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose root /host
mount -t 9p -o $options job /job
out=$(cat /job/out)
mount -t 9p -o $options,cache=mmap out "/host$out"
mount -t proc none /host/proc
mount -t sysfs none /host/sys
mount -t securityfs none /host/sys/kernel/security
mount -t devtmpfs none /host/dev
mkdir /host/dev/shm; ln -s /proc/self/fd /host/dev/fd
mount -t tmpfs none /host/dev/shm
mount -t tmpfs none /host/run
chroot /host /bin/bash -c "$(cat /job/script)" </host/dev/null >/job/stdout 2>/job/stderr
echo $? >/job/status
sync; poweroff -f
"""


def run(command: str, folder: Path) -> str:
    done = subprocess.run(command, shell=True, cwd=folder, text=True, capture_output=True)
    if done.returncode:
        raise SystemExit(f"xeon-vm: `{command}` failed:\n{done.stderr}")
    return done.stdout


def prepare() -> Path:
    """Return a folder that holds `vmlinuz` and `initramfs`."""
    stamp = hashlib.sha256(INIT.encode() + (HERE / "msr_bridge.c").read_bytes()).hexdigest()[:12]
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "xeon-vm" / stamp
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "initramfs").exists():
            build(folder)
    return folder


def build(folder: Path) -> None:
    run(
        f"apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {PACKAGES}",
        folder,
    )
    headers = re.search(r"linux-headers-(\d\S+)", run("dpkg-query -Wf '${Depends}' linux-headers-amd64", folder))
    assert headers
    release = headers[1]
    run(
        f"apt-get download linux-image-{release} && dpkg -x linux-image-*.deb kernel && depmod -b kernel {release}",
        folder,
    )
    shutil.copy(folder / f"kernel/boot/vmlinuz-{release}", folder / "vmlinuz")

    bridge = folder / "bridge"
    bridge.mkdir(exist_ok=True)
    shutil.copy(HERE / "msr_bridge.c", bridge)
    (bridge / "Makefile").write_text("obj-m := msr_bridge.o\n")
    run(f"make -C /usr/src/linux-headers-{release} M=$PWD modules", bridge)

    listing = run(f"modprobe -d kernel -S {release} --show-depends -a {' '.join(MODULES)}", folder)
    stock = dict.fromkeys(folder / line.split()[1] for line in listing.splitlines() if line.startswith("insmod"))
    root = folder / "root"
    for name in ("bin", "modules", "host", "job"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for order, module in enumerate([bridge / "msr_bridge.ko", *stock]):
        shutil.copy(module, root / "modules" / f"{order:02}-{module.name}")
    shutil.copy("/bin/busybox", root / "bin")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    run("find . | cpio -o -H newc >../initramfs.new && mv ../initramfs.new ../initramfs", root)
    run("rm -r kernel root bridge linux-image-*.deb", folder)
