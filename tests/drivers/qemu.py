"""Boots Debian's kernel under QEMU with its `vivid` test camera, and runs this machine's Python in it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
PROGRAMS = ["qemu-system-x86_64", "busybox", "cpio", "depmod", "modprobe", "apt-get", "dpkg"]

INIT = """#!/busybox sh
/busybox mkdir -p /host /dev /proc /sys
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
for module in /modules/*; do
    case $module in
        *vivid*) /busybox insmod $module node_types=0x20001 num_inputs=1 input_types=0 ;;
        *) /busybox insmod $module ;;
    esac
done
/busybox mount -t 9p -o trans=virtio,ro,msize=512000,cache=loose host /host
for folder in dev proc sys; do /busybox mount --bind /$folder /host/$folder; done
/busybox chroot /host {command}
/busybox poweroff -f
"""


def missing():
    return [program for program in PROGRAMS if not shutil.which(program, path=PATH)]


def _run(*command, **options):
    options |= {"env": os.environ | {"PATH": PATH, "LC_ALL": "C"}, "capture_output": True, "errors": "replace"}
    done = subprocess.run(command, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def kernel(kept):
    """A folder with `vmlinuz`, and in `modules` what the guest needs, numbered in the order of loading."""
    folder = kept / "vivid-kernel"
    if folder.is_dir():
        return folder
    package = re.search(r"Depends: (linux-image-\S+)", _run("apt-cache", "depends", "linux-image-amd64"))[1]
    with tempfile.TemporaryDirectory(dir=kept) as scratch:
        root, picked = Path(scratch, "root"), Path(scratch, "picked")
        _run("apt-get", "download", package, cwd=scratch)
        _run("dpkg", "-x", *Path(scratch).glob("*.deb"), root)
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        [image] = root.glob("boot/vmlinuz-*")
        version = image.name.removeprefix("vmlinuz-")
        _run("depmod", "-b", root, version)
        needed = _run(
            "modprobe", "-d", root, "-S", version, "--show-depends", "-a", "virtio_pci", "9pnet_virtio", "9p", "vivid"
        )
        (picked / "modules").mkdir(parents=True)
        for number, module in enumerate(dict.fromkeys(re.findall(r"insmod (.+?\.ko\S*)", needed))):
            shutil.copy(module, picked / "modules" / f"{number:02}-{Path(module).name}")
        image.rename(picked / "vmlinuz")
        picked.rename(folder)
    return folder


def run_python(kernel_folder, scratch, script):
    """What the guest printed. It sees this machine's files read-only, and has no network."""
    root = scratch / "initramfs"
    shutil.copytree(kernel_folder / "modules", root / "modules")
    shutil.copy(shutil.which("busybox", path=PATH), root / "busybox")
    (root / "init").write_text(INIT.format(command=shlex.join([sys.executable, "-W", "error", str(script)])))
    (root / "init").chmod(0o755)
    files = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    _run("cpio", "-o", "-H", "newc", "-O", scratch / "initrd", cwd=root, input=files)
    return _run(
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2048", "-nographic", "-no-reboot"),
        *("-nic", "none", "-kernel", kernel_folder / "vmlinuz", "-initrd", scratch / "initrd"),
        *("-append", "console=ttyS0 loglevel=1 panic=-1"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        stdin=subprocess.DEVNULL,
        timeout=280,
    )
