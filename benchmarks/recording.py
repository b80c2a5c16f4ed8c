"""The error and the cost of `schedsim record`, on eight programs that others wrote.

    apt-get install graphicsmagick imagemagick-6.q16 gettext python3-torch
    python3 -m venv wheels && wheels/bin/pip install scikit-learn lightgbm torch
    python benchmarks/recording.py --python wheels/bin/python

It takes about half an hour, and needs two idle cores. Times are of whole processes, imports and
all. To run it in parts, give each the same --rows and another --only.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

import schedsim
from schedsim.measure.recorder.cache import preload_library
from schedsim.measure.recorder.program import RecordedRuns, make_scenario, run_command
from schedsim.measure.recorder.running import Command, Ended
from schedsim.pool.readings import MAX_ERROR
from schedsim.trace.wording import makespan_bounds

ADVICE_RUNS, SINGLE_RUNS = 20, 5
HERE = Path(__file__).resolve().parent
DATA = "import numpy as np; X = np.random.default_rng(0).normal(size={}); y = X[:, :4].sum(1)\n"
MODEL = """import os, torch
torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 2)))
torch.set_grad_enabled(False)
layers = [torch.nn.Conv2d(32 if at else 3, 32, 3, padding=1) for at in range(8)]
model, x = torch.nn.Sequential(*layers).eval(), torch.rand(1, 3, 128, 128)
"""
MOBILE = """from torch.utils.mobile_optimizer import optimize_for_mobile
model = optimize_for_mobile(torch.jit.trace(model, x, check_trace=False))
"""
INFER = "for _ in range(25): model(x)"
KMEANS = "from sklearn.cluster import KMeans; KMeans(64, init=X[:64], max_iter=60, tol=0).fit(X)"
BOOSTING = """from sklearn.ensemble import HistGradientBoostingRegressor
HistGradientBoostingRegressor(max_iter=50, early_stopping=False).fit(X, y)"""
LIGHTGBM = """import sys; sys.modules["sklearn"] = None  # an optional import, and a slow one
from lightgbm import Dataset, train
train({"force_col_wise": True, "verbose": -1}, Dataset(X, y), 100)"""


def programs(python: str) -> dict[str, list[str]]:
    """Their inputs are written into the current folder."""
    plasma = "gm convert -size 1200x900 plasma:fractal in.ppm"
    subprocess.run(plasma.split(), check=True)
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(300)]
    old = [" ".join(draw.choices(words, k=draw.randint(60, 160))) for _ in range(400)]
    new = [f"{line} {draw.choice(words)}" if at % 8 < 3 else line for at, line in enumerate(old)]
    head = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'
    Path("old.po").write_text(head + "".join(f'msgid "{m}"\nmsgstr "x"\n\n' for m in old))
    Path("new.pot").write_text(head + "".join(f'msgid "{m}"\nmsgstr ""\n\n' for m in new))
    blur = ["in.ppm", "-blur", "0x3", "-resize", "150%"]
    return {
        "GraphicsMagick": ["gm", "convert", *blur, "-rotate", "7", "null:"],
        "ImageMagick": ["convert-im6.q16", *blur, "null:"],
        "msgmerge": ["msgmerge", "-q", "old.po", "new.pot", "-o", os.devnull],
        "KMeans": [python, "-c", DATA.format((60000, 32)) + KMEANS],
        "Boosting": [python, "-c", DATA.format((40000, 28)) + BOOSTING],
        "LightGBM": [python, "-c", DATA.format((40000, 28)) + LIGHTGBM],
        "PyTorch": [python, "-c", MODEL + INFER],
        "XNNPACK": ["/usr/bin/python3", "-W", "ignore", "-c", MODEL + MOBILE + INFER],
    }


def plain(command: list[str], threads: int, **settings: str) -> Ended:
    with patch.dict(os.environ, settings):
        ended = Command(command, runs=1).plain(threads)  # as a later run, it prints nothing
    if ended.status:
        sys.exit(f"{command[0]} failed; see --help for what to install")
    return ended


def quiet(_: str) -> None:
    pass


def predicted(scenario: dict, threads: int) -> tuple[float, float, float]:
    """The makespan, between the ends of its range."""
    loaded = schedsim.load(scenario, {"pool.threads": threads})
    result = schedsim.simulate(loaded, keep_trace=False)
    low, high = makespan_bounds(result.summary())
    return low, result.makespan_ns, high


def accuracy(name: str, command: list[str], repeats: int) -> dict:
    """The truth is the least of the check's plain runs, to which nothing is fitted, and of more."""
    further: dict[int, list[Ended]] = {1: [], 2: []}
    once: list[RecordedRuns] = []

    def run_others(message: str) -> None:
        """In each round of the check, since the speed of a shared host drifts."""
        if not message.startswith("Checking"):
            return
        if len(further[1]) % max(repeats // SINGLE_RUNS, 1) == 0:
            once.append(run_command(command, 1, None, quiet))
        for threads, ends in further.items():
            ends.append(plain(command, threads))

    plain(command, 1)  # it brings the files into memory
    runs = run_command(command, repeats, None, run_others)
    if runs.notes:
        sys.exit(f"{name}: {runs.notes[0]}")
    checked = make_scenario(runs, command[0], quiet)
    singles = [make_scenario(each, command[0], quiet).scenario for each in once]
    walls = {n: [ended.quiet_wall(n) for ended in runs.plain[n] + further[n]] for n in (1, 2)}
    real = {n: min(times) for n, times in walls.items()}
    times = {n: predicted(checked.scenario, n)[1] for n in real}
    ranges = {n: [predicted(scenario, n) for scenario in singles] for n in real}
    single = {n: median(each[1] for each in ranges[n]) for n in real}
    return {
        "real": [*real.values()],
        "error": [times[n] / real[n] - 1 for n in real],
        "single": [single[n] / real[n] - 1 for n in real],
        "single to typical": [single[n] / median(walls[n]) - 1 for n in real],
        "held": [low <= median(walls[n]) <= high for n in real for low, _, high in ranges[n]],
        "typical": [median(walls[n]) / real[n] - 1 for n in real],
        "halves": [min(walls[n][:repeats]) / min(walls[n][repeats:]) - 1 for n in real],
        "amdahl": (times[1] - sum(loop.work_ns for loop in checked.loops) / 2) / real[2] - 1,
        "speed-ups": [real[1] / real[2], times[1] / times[2]],
        "verdicts": {str(check.threads): check.verdict for check in checked.checks},
        "cpu": median(each.large[0].cpu for each in once) / median(e.cpu for e in further[2]),
    }


def percents(*shares: float) -> str:
    return " / ".join(f"{100 * share:+z.0f}" for share in shares)


def summarise(rows: dict[str, dict]) -> None:
    print(
        "| Program | Real ms | Error, % | From one run | A median plain run | Amdahl's "
        "law | Speed-up, real / predicted | Check | CPU time |\n|---|" + "--:|" * 6 + "---|--:|"
    )
    for name, row in rows.items():
        cells = [name, " / ".join(f"{ns / 1e6:,.0f}" for ns in row["real"])]
        cells += [percents(*row[key]) for key in ("error", "single", "typical")]
        cells += [percents(row["amdahl"]), "{:.2f} / {:.2f}".format(*row["speed-ups"])]
        cells += [" / ".join(row["verdicts"].values()), f"{row['cpu']:.1f}"]
        print(f"| {' | '.join(cells)} |")
    print("\nMedian sizes with one thread and with two:")
    for title, key in (
        ("Error with --runs (target 6%)", "error"),
        ("Error from one run", "single"),
        ("The same, against the median plain run", "single to typical"),
        ("The median plain run over the least", "typical"),
        ("Between the least times of two halves of the plain runs", "halves"),
    ):
        one, two = (median(abs(row[key][at]) for row in rows.values()) for at in (0, 1))
        print(f"  {title}: {one:.1%} and {two:.1%}")
    held = [each for row in rows.values() for each in row["held"]]
    print(f"The range from one run holds the median plain run in {sum(held)} of {len(held)} cases")
    print(f"Amdahl's law: {median(abs(row['amdahl']) for row in rows.values()):.1%} with two")
    ratios = [row["speed-ups"][1] / row["speed-ups"][0] for row in rows.values()]
    print(f"Speed-ups within 10%: {sum(abs(ratio - 1) <= 0.1 for ratio in ratios)} (target 6)")
    missed = [
        row["verdicts"].get(str(threads)) != "passed"
        for row in rows.values()
        for threads, error in enumerate(row["error"], 1)
        if abs(error) > MAX_ERROR
    ]
    print(f"Misses above 15%: {len(missed)}, of which the check caught {sum(missed)}")
    most = max(row["cpu"] for row in rows.values())
    print(f"CPU time, recorded over plain: at most {most:.1f} (target 3)")


def advice() -> None:
    """Record each loop under schedule(static), and run it as `tune` says."""
    subprocess.run(["cc", "-O2", "-fopenmp", HERE / "uneven.c", "-o", "uneven", "-lm"], check=True)
    print("\n| Loop | Advice | Predicted gain | Real gain |\n|---|---|--:|--:|")
    for loop in ("mandelbrot", "pairs", "sparse"):
        command = ["sh", "-c", f"OMP_SCHEDULE=static exec ./uneven {loop} > {os.devnull}"]
        recorded = make_scenario(run_command(command, 5, None, quiet), "sh", quiet)
        tuning = schedsim.tune(recorded.scenario, threads=2, keep="threads")
        jobs = schedsim.load(recorded.scenario, tuning.settings).jobs
        policy = max(
            (job for job in jobs if job.name.startswith(recorded.loops[0].name)),
            key=lambda job: job.repeat,
        ).policy
        schedule = ",".join(
            [policy.name.removeprefix("gomp-"), *map(str, policy.parameters.values())]
        )
        walls = [
            [plain(["./uneven", loop], 2, OMP_SCHEDULE=own).wall for own in ("static", schedule)]
            for _ in range(ADVICE_RUNS)
        ]
        before, after = map(min, zip(*walls, strict=True))
        low, high = tuning.gain_range or (tuning.gain, tuning.gain)
        print(f"| {loop} | `{schedule}` | {low:.1%} to {high:.1%} | {1 - after / before:.1%} |")


def tiny_regions() -> None:
    """The size of a recording of a million, and what a region costs with each team."""
    source = HERE.parent / "tests" / "measure" / "programs" / "loops.c"
    subprocess.run(["cc", "-O2", "-fopenmp", source, "-o", "loops"], check=True)
    Path("raw").mkdir()
    preload = {"LD_PRELOAD": str(preload_library(Path.cwd(), quiet)), "SCHEDSIM_RECORDING": "raw"}
    million = ["./loops", "tiny", "1000000"]
    bare, recorded = plain(million, 2).cpu, plain(million, 2, **preload).cpu
    size = sum(file.stat().st_size for file in Path("raw").iterdir())
    sixteen = run_command(["sh", "-c", f"./loops tiny 20000 > {os.devnull}"], 1, None, quiet)
    print(
        f"\nA million tiny regions: {size / 1e6:.2f} MB (target 50). CPU time of each: "
        f"{bare / 1e9:.1f} µs plain, {recorded / 1e9:.1f} µs recorded with two threads, and "
        f"{sixteen.large[0].cpu / 2e7:.0f} µs with 16."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--python", default=sys.executable, help="one that has the three wheels")
    parser.add_argument("--runs", type=int, default=20, help="as for schedsim record")
    parser.add_argument("--rows", type=Path, help="a JSON file in which the programs' rows gather")
    parser.add_argument("--only", nargs="+", help="programs' names, advice or tiny")
    options = parser.parse_args()
    python = os.path.abspath(options.python)  # noqa: PTH100 (a venv's link must not be followed)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    file = options.rows and options.rows.absolute()
    rows = json.loads(file.read_text()) if file and file.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, command in programs(python).items():
            if name in (options.only or [name]):
                rows[name] = accuracy(name, command, options.runs)
                if file:
                    file.write_text(json.dumps(rows))
        if rows:
            summarise(rows)
        if "advice" in (options.only or ["advice"]):
            advice()
        if "tiny" in (options.only or ["tiny"]):
            tiny_regions()


if __name__ == "__main__":
    main()
