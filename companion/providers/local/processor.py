"""Processor properties that llama.cpp depends on."""

import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from companion.core.errors import ModelError, ModelErrorKind
from companion.core.i18n import tr

SYSFS_DEVICES = Path("/sys/devices")


def choose_thread_count() -> int:
    """Use only performance cores and leave one core free: the threads advance at the pace of the slowest."""
    process = psutil.Process()
    usable_count = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    return max(1, min(count_performance_cores(), usable_count - 1))


def count_performance_cores() -> int:
    """Return the number of physical cores, without efficiency cores where the system identifies them."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
            return int(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        # Linux has this list, such as "0-11", only for a hybrid processor.
        ranges = [part.split("-") for part in (SYSFS_DEVICES / "cpu_core/cpus").read_text().split(",")]
        cpu_ids = [cpu_id for bounds in ranges for cpu_id in range(int(bounds[0]), int(bounds[-1]) + 1)]
        paths = (SYSFS_DEVICES / f"system/cpu/cpu{cpu_id}/topology/thread_siblings" for cpu_id in cpu_ids)
        return len({path.read_text() for path in paths})
    return psutil.cpu_count(logical=False) or 1


def check_instruction_set() -> None:
    """Raise ModelError on x86-64 without AVX2. Call after a crash only, since a custom build may not need AVX2."""
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    if platform.machine().lower() in ("x86_64", "amd64") and not __cpu_features__.get("AVX2"):
        raise ModelError(
            tr("The built-in models need a processor with AVX2, which this computer's lacks."),
            tr("Choose Ollama or another server in Settings."),
            ModelErrorKind.NOT_CONFIGURED,
        )
