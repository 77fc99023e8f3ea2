"""Runs tests, and fails if one skips though this machine has what it needs.

Usage: skips.py COMMAND...

A test skips by what it sees of the product, so a fault of the product could pass for a lack of the
machine. The probes here ask the machine itself. They are named as `Need` in decoder/tests/support.
"""

import ctypes
import mmap
import os
import platform
import re
import resource
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

LIBC = ctypes.CDLL(None)
NOBODY = 65534
SKIPPED = re.compile(r"SKIPPED (\S+): (.*)")

Probe = Callable[[], bool]


def succeeds(command: str) -> bool:
    return subprocess.run(["sh", "-c", command], capture_output=True, check=False).returncode == 0


def real_time() -> bool:
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    return True


def perf_events() -> bool:
    if os.geteuid() == 0:
        os.setuid(NOBODY)
    software, dummy, exclude_kernel_and_hypervisor, context_switch = 1, 9, 3 << 5, 1 << 26
    flags = exclude_kernel_and_hypervisor | context_switch
    event = struct.pack("<IIQ24xQ48x", software, 96, dummy, flags)
    call = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    descriptor = LIBC.syscall(ctypes.c_long(call), event, *map(ctypes.c_long, (0, -1, -1, 0)))
    if descriptor < 0:
        return False
    mmap.mmap(descriptor, 9 * mmap.PAGESIZE, prot=mmap.PROT_READ)
    return True


def quick_page_faults() -> bool:
    """The tests allow 8 µs a page. A machine that comes near that may miss it."""

    def seconds_a_page() -> float:
        with mmap.mmap(-1, 2000 * 4096, flags=mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            start = time.thread_time()
            memory[::4096] = bytes(2000)
            return (time.thread_time() - start) / 2000

    return min(seconds_a_page() for _ in range(10)) < 4e-6


def seccomp() -> bool:
    set_no_new_privs, set_seccomp, mode_filter, ret, allow = 38, 22, 2, 6, 0x7FFF0000
    steps = ctypes.create_string_buffer(struct.pack("HBBI", ret, 0, 0, allow))
    program = struct.pack("HP", 1, ctypes.addressof(steps))
    LIBC.prctl(set_no_new_privs, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return bool(LIBC.prctl(set_seccomp, ctypes.c_ulong(mode_filter), program) == 0)


def may_lock(size: int) -> bool:
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (size, size))
    return True


def much_shared_memory() -> bool:
    """A file's default cap is a sixth of the file system, and a twelfth of the cgroup's memory."""
    limits = [shutil.disk_usage("/dev/shm").free]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        own = Path(line.split(":", 2)[2])
        for group in (own, *own.parents):
            for pattern in ("{}/memory.max", "/memory{}/memory.limit_in_bytes"):
                file = Path("/sys/fs/cgroup" + pattern.format(group))
                if file.exists() and (limit := file.read_text().strip()).isdigit():
                    limits.append(int(limit))
    return min(limits) >= 16 << 30


def disk() -> bool:
    target = os.environ.get("CARGO_TARGET_DIR", "target")
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", target], text=True)
    return kind.strip() not in ("tmpfs", "ramfs")


def has_text(path: str, pattern: str) -> bool:
    return re.search(pattern, Path(path).read_text()) is not None


CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
MOUNT = "mount -t tmpfs tmpfs /dev/shm && unshare -pf true"
PROBES: dict[str, Probe] = {
    "Linux": lambda: sys.platform == "linux",
    "Root": lambda: os.geteuid() == 0,
    "TwoCores": lambda: len(os.sched_getaffinity(0)) >= 2,
    "RealTime": real_time,
    "PerfEvents": perf_events,
    "Schedstat": lambda: os.path.exists("/proc/thread-self/schedstat"),
    "Counter": lambda: has_text(CLOCK_SOURCE, "^(tsc|arch_sys_counter)$"),
    "QuickPageFaults": quick_page_faults,
    "Seccomp": seccomp,
    "NoSeccompFilter": lambda: has_text("/proc/self/status", r"Seccomp:\s+0"),
    "MountAndPidNamespaces": lambda: succeeds(
        f"unshare {'-rm' if os.geteuid() else '-m'} sh -c '{MOUNT}'"
    ),
    "UserAndPidNamespaces": lambda: succeeds("unshare -rpf --mount-proc true"),
    "UsualLockedMemory": lambda: may_lock(8 << 20),
    "MuchLockedMemory": lambda: may_lock(4 << 30),
    "MuchSharedMemory": much_shared_memory,
    "Disk": disk,
    "Valgrind": lambda: succeeds("valgrind --version"),
    "SystemdAnalyze": lambda: succeeds("systemd-analyze --version"),
}


def is_lacking(probe: Probe) -> bool:
    """Probes change their process, so each has its own. One that breaks excuses no skip."""
    lacking = 3
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == lacking
    status = 1
    try:
        status = 0 if probe() else lacking
    except (OSError, ValueError):
        # The system refused, which `setrlimit` calls a wrong value.
        status = lacking
    finally:
        os._exit(status)


def main() -> int:
    skips: set[tuple[str, str]] = set()
    with subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE) as tests:
        assert tests.stderr
        for line in tests.stderr:
            sys.stderr.buffer.write(line)
            sys.stderr.buffer.flush()
            skips.update(SKIPPED.findall(line.decode(errors="replace")))
    failed = tests.returncode != 0
    for test, reason in sorted(skips):
        probe = PROBES.get(reason.removeprefix("it needs "))
        if probe and is_lacking(probe):
            print(f"expected skip of {test}: {reason}, which this machine lacks")
        else:
            verdict = "this machine has that" if probe else "that is no lack of this machine"
            print(f"UNEXPECTED skip of {test}: {reason}, but {verdict}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
