"""What is made on first use and kept: the preloaded library, and this machine's figures."""

import hashlib
import os
import platform
import re
import subprocess
import time
import tomllib
from collections.abc import Callable
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import tomli_w
from platformdirs import user_cache_path

from schedsim.core.errors import ScenarioError
from schedsim.core.files import replacing, write_text
from schedsim.measure.calibration.probe import SOURCE, find_compiler
from schedsim.measure.recorder.running import busy_time
from schedsim.scenario.machine import Pool

_FLAGS = ("-O1", "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")
_PROBE_SECONDS = 3
_FIGURES_LAST_S, _BUSY_FIGURES_LAST_S = 24 * 3600, 300
_IMPLAUSIBLE_FORK_PS = 50_000_000
"""A longer one on a busy machine is the wait for a core."""
_WAITING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
INSTEAD = (
    "time the loop with schedsim_record.h (schedsim header), or time the program at several "
    "counts of threads and give that table to schedsim fit"
)


def preload_library(spare: Path, say: Callable[[str], None]) -> Path:
    """Compiled if need be. `spare` is a folder to use if the cache will not do."""
    with as_file(files(__package__).joinpath("preload")) as folder:
        sources = sorted(folder.iterdir())
        key = _digest(*map(Path.read_bytes, sources), platform.machine(), platform.libc_ver())
        # LD_PRELOAD parts its entries at spaces and colons.
        usable = [
            home for home in (_folder(), spare) if home and not re.search(r"[\s:]", str(home))
        ]
        if not usable:
            raise ScenarioError("set TMPDIR to a folder with no space or colon in its path")
        library = usable[0] / f"preload-{key}.so"
        if not library.exists():
            say("Compiling the recording library, once.")
            _compile(folder, library)
    return library


def _compile(folder: Path, library: Path) -> None:
    try:
        compiler = find_compiler()
    except ScenarioError as error:
        cause = error.problem.partition(";")[0]
        problem = f"{cause}; install GCC or Clang and name it in CC if it is not cc, or {INSTEAD}"
        raise ScenarioError(problem) from None
    with replacing(library) as draft:
        command = [*compiler, *_FLAGS, *map(str, sorted(folder.glob("*.c"))), "-o", str(draft)]
        command += ["-Xlinker", f"--version-script={folder / 'versions.map'}", "-ldl"]
        built = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if built.returncode:
            lines = built.stderr.splitlines() or ["no message"]
            cause = next((line for line in lines if "error" in line), lines[-1]).strip()
            raise ScenarioError(f"the compiler {compiler[0]} failed ({cause}); instead, {INSTEAD}")


def machine_figures(say: Callable[[str], None]) -> dict[str, Any] | None:
    """The tables that `calibrate` gives, and `busy` if the machine was; None if they are no use."""
    settings = [os.environ.get(name) for name in _WAITING]
    key = _digest(SOURCE.read_bytes(), platform.node(), sorted(os.sched_getaffinity(0)), settings)
    file = (folder := _folder()) and folder / f"machine-{key}.toml"
    if file and file.exists():
        figures = tomllib.loads(file.read_text(encoding="utf-8"))
        lasts = _BUSY_FIGURES_LAST_S if figures.get("busy") else _FIGURES_LAST_S
        if time.time() - file.stat().st_mtime < lasts:
            return _if_plausible(figures)
    say("Measuring this machine's overheads.")
    before = busy_time()
    time.sleep(0.2)
    is_busy = (busy_time() - before) / 0.2e9 > len(os.sched_getaffinity(0)) / 3
    from schedsim.measure.calibration.calibrate import calibrate  # SciPy is slow to import

    try:
        figures = calibrate(seconds=_PROBE_SECONDS).to_mapping() | {"busy": is_busy}
    except ScenarioError:
        return None
    if file:
        write_text(file, tomli_w.dumps(figures))
    return _if_plausible(figures)


def _if_plausible(figures: dict[str, Any]) -> dict[str, Any] | None:
    pool = Pool.parse(figures["pool"])
    fork = pool.fork_overhead + pool.fork_per_thread
    return None if figures.get("busy") and fork > _IMPLAUSIBLE_FORK_PS else figures


def _folder() -> Path | None:
    """None if it cannot be written, or its programs cannot be run."""
    try:
        folder = user_cache_path("schedsim", ensure_exists=True).absolute()
        may_run = not os.statvfs(folder).f_flag & os.ST_NOEXEC
    except OSError:
        return None
    return folder if may_run and os.access(folder, os.W_OK) else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
