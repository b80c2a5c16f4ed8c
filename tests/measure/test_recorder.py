"""`schedsim record`, on real programs. Their costs are by the CPU clock, so load changes little."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import schedsim
from schedsim.cli.app import main
from schedsim.measure.recorder import program
from schedsim.measure.recorder.cache import _if_plausible, preload_library
from schedsim.measure.recorder.costs import from_blocks
from schedsim.measure.recorder.findings import Check
from schedsim.measure.recorder.merging import least_of
from schedsim.measure.recorder.names import _plain
from schedsim.measure.recorder.reading import Example, Group, LoopSite, Recording, Schedule, Site
from schedsim.measure.recorder.running import Ended

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(sys.platform != "linux", reason="record needs Linux"),
]

SOURCES = Path(__file__).with_name("programs")
COMPILERS = ["gcc", "clang"]
WORK_NS = 19.2e6
"""Of each loop in loops.c."""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    @cache
    def built(source, compiler="gcc", *flags, name=None):
        out = folder / (name or f"{compiler}-{len(list(folder.iterdir()))}")
        command = [compiler, "-O2", "-fopenmp", SOURCES / source, "-o", out, *flags]
        if not shutil.which(compiler) or subprocess.run(command, capture_output=True).returncode:
            if compiler == "gcc" and shutil.which("gcc") and "-lpthreadpool" not in flags:
                subprocess.run(command, check=True)
            pytest.skip(f"{compiler} with OpenMP, or a library in {flags}, is not installed")
        return str(out)

    return built


class Recorded:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err
        self.text = Path("app.toml").read_text() if Path("app.toml").exists() else ""
        self.source = tomllib.loads(self.text).get("source", {})

    def job(self, name):
        return next(job for job in schedsim.load("app.toml").jobs if job.name == name)

    def run(self, threads=1):
        return schedsim.simulate(schedsim.load("app.toml", {"pool.threads": threads}))

    def times(self, threads=1):
        return self.run(threads).hotspots.set_index("name").total_ns

    def caveat(self, words):
        return next((line for line in self.source["unknown"] if words in line), "")


@pytest.fixture
def record(tmp_path, monkeypatch, capfd):
    """The command, on a machine with no overheads that counts as idle."""
    monkeypatch.chdir(tmp_path)
    machine = {"machine": {"cores": [{}], "bandwidth": "9GB/s"}, "pool": {}}
    monkeypatch.setattr(program, "machine_figures", lambda _: machine)
    monkeypatch.setattr(Ended, "is_disturbed", lambda *_: False)
    for name in ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OMP_SCHEDULE"):
        monkeypatch.delenv(name, raising=False)

    def run(*command, options=()):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["record", "--out", "app.toml", *options, "--", *map(str, command)])
        return Recorded(ended.value.code, *capfd.readouterr())

    return run


@cache
def alone(*command):
    """What it prints on one thread, unrecorded."""
    return subprocess.check_output(command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


def process(*command, options=(), **how):
    """The command in a process of its own, for signals and streams."""
    script = "from schedsim.measure.recorder import program; from schedsim.cli.app import main\n"
    script += "program.machine_figures = lambda _: None; main()"
    words = [sys.executable, "-c", script, "record", "--out", "app.toml", *options, *command]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONPATH": str(Path(schedsim.__file__).parents[1])}
    return subprocess.Popen(words, text=True, env=environment, **pipes | how)


def near(value, share=0.2):
    return pytest.approx(value, rel=share)


def schedule_of(job):
    return job.policy.name, job.policy.parameters.get("chunk"), job.extents[0]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_schedule_is_recorded_by_name_and_gives_the_same_result(record, build, compiler):
    app = build("loops.c", compiler)
    done = record(app, "schedules")
    assert (done.code, done.out) == (0, alone(app, "schedules"))
    expected = {
        "in_blocks": [("gomp-static", None, 960), ("llvm-static", None, 320)],
        "in_turn": [("gomp-static", None, 960), ("llvm-static", 4, 320)],
        "on_demand": [("gomp-dynamic", 4, 320), ("llvm-steal", 4, 320)],
        "in_order": [("gomp-dynamic", None, 320), ("llvm-dynamic", None, 320)],
        "shrinking": [("gomp-guided", 2, 320), ("llvm-guided", 2, 320)],
        "downwards": [("gomp-guided", None, 320), ("llvm-guided", None, 320)],
        "many_items": [("gomp-dynamic", 3, 600_000), ("llvm-steal", 3, 600_000)],
        "five_items": [("gomp-static", None, 5), ("llvm-static", None, 5)],
    }
    own = {name: each[COMPILERS.index(compiler)] for name, each in expected.items()}
    assert {name: schedule_of(done.job(name)) for name in own} == own
    one, two, many = map(done.times, (1, 2, 32))
    for name in ("in_blocks", "in_turn", "on_demand", "in_order", "shrinking", "downwards"):
        assert one[name] == near(WORK_NS)
    assert (two["in_blocks"], two["on_demand"]) == near((16e6, WORK_NS / 2))
    assert many["three_threads"] == near(106 * 100e3)
    assert done.run().summary()["lost_ns"]["serial"] > 9e6
    assert done.job("three_threads").threads == 3
    assert ("in_blocks" in done.source.get("unknown_trips", [])) == (compiler == "gcc")
    assert tomllib.loads(done.text)["machine"] == {"bandwidth": "9GB/s"}
    assert done.source["errors"] == {}
    assert done.caveat("unchecked") in done.run().summary()["caveats"]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("setting", "kind", "chunk"),
    [
        ("static", "static", None),
        ("static,3", "static", 3),
        ("dynamic,7", "dynamic", 7),
        ("guided", "guided", None),
    ],
)
def test_a_schedule_set_at_run_time_shows_the_real_costs(
    record, build, monkeypatch, compiler, setting, kind, chunk
):
    monkeypatch.setenv("OMP_SCHEDULE", setting)
    app = build("loops.c", compiler)
    done = record(app, "runtime", options=["--threads", "3"])
    assert done.out == alone(app, "runtime")
    job = done.job("as_set")
    assert schedule_of(job) == (f"{done.source['runtime']}-{kind}", chunk, 320)
    costs = job.cost.draw(320, None)
    assert (np.median(costs[:160]), np.median(costs[160:])) == near((20e6, 100e6))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_barriers_part_a_region_and_what_is_not_modelled_is_named(record, build, compiler):
    app = build("loops.c", compiler)
    done = record(app, "constructs")
    assert done.out == alone(app, "constructs")
    one, eight = done.times(1), done.times(8)
    assert (one["phases"], one["with_tasks"], one["with_lock"]) == near(
        (3 * WORK_NS, WORK_NS, WORK_NS)
    )
    assert (eight["phases (2)"], eight["in_sections"]) == near((9e6, 6e6))
    for words, name in [("Tasks", "with_tasks"), ("locks", "with_lock"), ("within", "nested")]:
        assert f'"{name}"' in "".join(line for line in done.source["unknown"] if words in line)
        assert name in done.source["unknown_schedules"]
    assert "phases" not in done.source["unknown_schedules"]
    assert "in_sections" in done.source["unknown_schedules"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_large_team_has_one_core_and_the_program_cannot_tell(record, build, compiler):
    cores = len(os.sched_getaffinity(0))
    done = record(build("loops.c", compiler), "cpus", options=["--threads", str(cores + 3)])
    assert done.out == f"1 {cores} {cores}\n"


def test_a_semaphore_is_noticed_in_shares_too_short_to_be_preempted(record, build):
    if (cores := len(os.sched_getaffinity(0))) < 2:
        pytest.skip("threads meet at a lock only on two cores")
    done = record(build("loops.c"), "semaphore", options=["--threads", str(cores + 1)])
    assert done.source["unknown_schedules"] == ["with_semaphore"]
    assert done.source["serial_shares"] == {"with_semaphore": 1}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_loop_scales_only_as_far_as_its_busiest_shared_lock_allows(record, build, compiler):
    app = build("loops.c", compiler)
    done = record(app, "locks")
    assert done.out == alone(app, "locks")
    shares = done.source["serial_shares"]
    assert shares.pop("passing", 1) == 1
    assert shares == near({"with_mutex": 0.9, "with_omp_lock": 0.5, "with_nest_lock": 0.25})
    names = ["with_mutex", "with_omp_lock", "item_locks", "thread_locks", "passing"]
    assert (WORK_NS / done.times(8)[names]).tolist() == near([1, 2, 8, 8, 8], 0.3)


def test_a_team_limit_is_a_range_until_a_plain_number_of_threads_shows_it(record, build):
    options = ["--threads", str(len(os.sched_getaffinity(0)) + 3)]
    once = record(build("loops.c"), "three", options=options)
    assert once.source["serial_shares"] == {"three_threads": 1}
    assert once.run(2).summary()["makespan_high_ns"] > once.run(1).makespan_ns
    checked = record(build("loops.c"), "three", options=[*options, "--runs", "2"])
    assert "serial_shares" not in checked.source


def test_items_dealt_out_in_turn_are_a_range_until_a_small_team_shows_them(record, build):
    once = record(build("loops.c"), "odd")
    assert '"odd_items"' in once.caveat("repeat")
    summary = once.run(2).summary()
    assert summary["makespan_low_ns"] < WORK_NS * 110 / 120 < summary["makespan_high_ns"]
    checked = record(build("loops.c"), "odd", options=["--runs", "2"])
    assert schedule_of(checked.job("odd_items"))[:2] == ("gomp-static", 1)
    assert checked.times(2)["odd_items"] == near(WORK_NS * 110 / 120)


def test_a_check_takes_no_team_that_would_triple_the_cpu_time(record, build, monkeypatch):
    cpus = set(sorted(os.sched_getaffinity(0))[:2])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: cpus)
    teams = []
    for mode in ("tiny 20000", "runtime"):
        logged = f'[ -z "$SCHEDSIM_RECORDING" ] || echo $OMP_NUM_THREADS >> "{mode}"'
        record("sh", "-c", f"{logged}; exec {build('loops.c')} {mode}", options=["--runs", "2"])
        teams.append(list(map(int, Path(mode).read_text().split())))
    assert teams[0][0] == 2
    assert max(teams[0]) < 16
    assert teams[1] == [2, 16, 16, 2]


@pytest.mark.parametrize("cpu", [0.04e9, 4e9])
def test_spinning_on_a_busy_machine_does_not_pay_for_a_large_team(cpu):
    loop = LoopSite(Site("tiny", 0, "gomp"), 0, True)
    group = Group(loop, Schedule.BLOCKS, 2, 20_000, 0.02e9, 0, 0, 0, 0, 0, 0, 0, [])
    totals = SimpleNamespace(process_cpu=cpu, threads_cpu=cpu, last_serial=0)
    first = Recording(2, cpu, cpu, groups=[group], processes=[totals])
    assert program._affordable(16, first, cores=2) == 2


def test_a_team_that_ignores_its_limit_is_checked_at_its_own_size(record, build):
    done = record(build("loops.c"), "three", options=["--runs", "2"])
    assert schedsim.load("app.toml").pool.threads == 3
    assert list(done.source["errors"]) == ["3"]


def test_a_gcc_program_on_libomp_is_recorded_once(record, build, monkeypatch):
    linked = subprocess.check_output(["ldd", build("loops.c", "clang")], text=True).split()
    Path("libgomp.so.1").symlink_to(next(word for word in linked if "/libomp" in word))
    expected = alone(build("loops.c"), "constructs")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    done = record(build("loops.c"), "constructs")
    assert done.out == expected
    assert done.times()["phases"] == near(3 * WORK_NS)


@pytest.fixture(scope="module")
def wheels(build, tmp_path_factory):
    """A library on the system's libgomp, and one on a renamed copy, as auditwheel makes them."""
    usual, folder = (
        Path(build("wheel.c", "gcc", "-shared", "-fPIC")),
        tmp_path_factory.mktemp("wheel"),
    )
    gomp = subprocess.check_output(["gcc", "-print-file-name=libgomp.so.1"], text=True).strip()
    with_path = Path(build("wheel.c", "gcc", "-shared", "-fPIC", f"-Wl,-rpath,{folder}"))
    for source, name in ((Path(gomp), "libgomp.so.X"), (with_path, "own.so")):
        (folder / name).write_bytes(
            source.read_bytes().replace(b"libgomp.so.1\0", b"libgomp.so.X\0")
        )
    return {"usual": usual, "copy": with_path, "own": folder / "own.so"}


@pytest.mark.parametrize(
    "loads",
    [
        "n-own",
        "n-own n-usual",
        "n-own ngusual",
        "ngusual n-own",
        "l-usual lgown",
        "lgown l-usual",
        "n-usual nccopy n-own",
    ],
)
def test_two_copies_of_libgomp_give_unchanged_results(record, build, wheels, loads):
    host = build("host.c", "gcc", "-fno-openmp", "-ldl")
    done = record(
        host,
        *(f"{word[:2]}{wheels[word[2:]]}" for word in loads.split()),
        options=["--threads", "4"],
    )
    assert (done.code, set(done.out.split())) == (0, {"999000"})
    assert any(name.startswith("sums") for name in done.times().index)


def test_pthreadpool_gives_its_ranges_and_tiles(record, build):
    stand_in = build("dynamic.c", "gcc", "-shared", "-fPIC", name="libdynamic.so")
    app = build("tiles.c", "gcc", stand_in, "-lpthreadpool")
    done = record(app, options=["--runs", "2"])
    assert done.out == alone(app)
    shapes = {
        job.name: (job.policy.name, job.range, job.tile)
        for job in map(done.job, ("rows", "blocks", "six", "merged"))
    }
    assert shapes == {
        "rows": ("pthreadpool-original", (100,), ()),
        "blocks": ("pthreadpool-original", (2, 3, 20, 50), (8, 16)),
        "six": ("pthreadpool-original", (2, 1, 2, 3, 4, 6), (2, 3)),
        "merged": ("pthreadpool-dynamic-fixed", (16, 64), (4, 16)),
    }
    assert done.times()[["rows", "blocks", "merged"]].tolist() == near([6e6, 6e6, 3.07e6])
    costs = done.job("merged").cost.draw(1024, None)
    assert (costs[:512].mean(), costs[512:].mean()) == near((1e6, 5e6))
    assert (schedsim.load("app.toml").pool.threads, list(done.source["errors"])) == (2, ["2"])


def test_two_pools_make_every_time_a_best_case(record, build):
    stand_in = build("dynamic.c", "gcc", "-shared", "-fPIC", name="libdynamic.so")
    tiles = build("tiles.c", "gcc", stand_in, "-lpthreadpool")
    done = record("sh", "-c", f"{tiles}; {build('loops.c')}")
    assert done.caveat("two pools")
    assert done.run(2).summary()["at_best"]


def test_work_that_each_thread_repeats_is_named(record, build):
    done = record(build("loops.c"), "cpus", options=["--runs", "2"])
    assert '"on_cpus"' in done.caveat("doubled")
    assert done.times()["on_cpus"] == near(1e6)


def test_children_are_followed_through_fork_and_exec(record, build):
    app = build("loops.c")
    done = record("sh", "-c", f"{app} fork; sleep 0.1; {app}")
    assert done.times()[["in_blocks", "on_demand"]].tolist() == near([2 * WORK_NS, WORK_NS])
    assert done.run().summary()["lost_ns"]["serial"] > 0.09e9


def test_programs_that_run_together_are_a_caveat(record, build):
    app = build("loops.c")
    done = record("sh", "-c", f"{app} schedules & {app} schedules; wait")
    assert done.caveat("at the same time")
    assert done.source["margin"] > 0.1


def test_like_regions_become_a_few_jobs_and_a_small_file(record, build, tmp_path):
    app = build("loops.c")
    record(app, "tiny", 3000, options=["--threads", "4"])
    jobs = schedsim.load("app.toml").jobs
    assert sum(job.repeat for job in jobs if job.name.startswith("tiny")) == 3000
    assert len(jobs) < 40
    preload = {"LD_PRELOAD": str(preload_library(tmp_path, print)), "SCHEDSIM_RECORDING": "."}
    subprocess.run(
        [app, "tiny", "300000"], env=os.environ | preload | {"OMP_NUM_THREADS": "1"}, check=True
    )
    (file,) = Path().glob("*.bin")
    assert file.stat().st_size < 200_000


def test_the_command_runs_once_unless_it_is_checked(record, build):
    command = ["sh", "-c", f"echo >> count; exec {build('loops.c')}"]
    record(*command)
    assert Path("count").read_text() == "\n"
    done = record(*command, options=["--runs", "2"])
    assert done.out == alone(build("loops.c"))
    assert len(Path("count").read_text()) == 1 + 2 * (2 + len(done.source["errors"]))
    assert "1" in done.source["errors"]
    assert not done.caveat("unchecked")
    assert done.times(2)["in_blocks"] == near(16e6)


def test_plain_runs_check_the_scenario_and_never_rescale_it(record, build):
    slow_unless_recorded = f'[ -n "$SCHEDSIM_RECORDING" ] || sleep 0.4; exec {build("loops.c")}'
    done = record("sh", "-c", slow_unless_recorded, options=["--runs", "2", "--threads", "1"])
    assert done.source["errors"]["1"] < -0.15
    assert done.caveat("failed its check with 1 thread")
    assert done.run(2).summary()["at_best"]
    assert done.times()["in_blocks"] == near(WORK_NS)


def test_a_busy_machine_leaves_the_recording_unchecked(record, build, monkeypatch):
    slow_unless_recorded = f'[ -n "$SCHEDSIM_RECORDING" ] || sleep 0.2; exec {build("loops.c")}'
    monkeypatch.setattr(Ended, "is_disturbed", lambda *_: True)
    done = record("sh", "-c", slow_unless_recorded, options=["--runs", "2", "--threads", "1"])
    assert done.source["errors"] == {}
    assert done.caveat("kept the cores busy")


@pytest.mark.parametrize(
    ("predicted", "noise", "verdict"),
    [
        (110, 0.02, "passed"),
        (110, 0.1, "too noisy"),
        (80, 0.1, "too noisy"),
        (80, 0.02, "failed"),
        (140, 0.1, "failed"),
    ],
)
def test_a_check_passes_or_fails_only_beyond_its_noise(predicted, noise, verdict):
    assert Check(2, 100, predicted, is_busy=False, noise=noise).verdict == verdict


def test_a_region_has_the_shares_of_its_fastest_run_and_the_least_serial_time_of_any():
    def recording(allowed, serial, **shares):
        groups = []
        for at, (name, bins) in enumerate(shares.items()):
            loop, work = LoopSite(Site(name, 0, "gomp"), 0, True), sum(bins)
            kept = [Example(work, 0, 0, 0, (), (), np.array(bins))]
            times = (work, 0, 0, 0, 0, at, serial, 0)
            groups += [Group(loop, Schedule.BLOCKS, allowed, 1, *times, kept)]
        return Recording(allowed, 0, 0, groups=groups)

    small = [recording(2, 9, a=[5, 5], b=[7, 12]), recording(2, 8, a=[5, 11], b=[7, 7])]
    large = [recording(3, 6, a=[1, 1, 1], b=[1, 1, 1]), recording(3, 1, a=[1] * 3, c=[9] * 3)]
    groups = least_of(small, large).groups
    assert [(g.examples[0].bins.tolist(), g.serial) for g in groups] == [([5, 5], 6), ([7, 7], 6)]


def test_a_fork_that_only_waited_for_a_core_is_no_overhead():
    slow = {"pool": {"fork_per_thread": "400us"}}
    assert (_if_plausible(slow), _if_plausible(slow | {"busy": True})) == (slow, None)


def test_a_run_is_disturbed_only_if_others_took_cores_that_it_needed():
    ended = Ended(0, wall=1e9, cpu=1e9, delay=3e8, others=9e8)
    assert [ended.is_disturbed(threads, cores=4) for threads in (1, 3, 4)] == [False, False, True]
    assert (ended.quiet_wall(1), ended.quiet_wall(2)) == (7e8, 1e9)


def test_a_later_run_that_fails_ends_the_check(record, build):
    done = record("sh", "-c", f"mkdir once && exec {build('loops.c')}", options=["--runs", "3"])
    assert (done.code, done.source["errors"]) == (0, {})
    assert done.caveat("Run 2 did not end as the first did")


def test_streams_and_the_exit_code_pass_through_and_nothing_private_is_written(
    record, build, monkeypatch
):
    Path("secret folder").mkdir()
    app = shutil.copy(build("loops.c", "gcc", "-s"), "secret folder/secret-app")
    monkeypatch.setenv("TOKEN", "secret")
    running = process(app, "echo", "--runs", "a secret", "", "$HOME")
    out, err = running.communicate("secret input\n")
    assert (running.returncode, out) == (7, alone(build("loops.c")) + "secret input\n")
    own, _, report = err.partition("[$HOME]")
    assert own.endswith("[--runs][a secret][]")
    assert "region 0x" in (written := Path("app.toml").read_text())
    assert "secret" not in written + report
    assert "/" not in written


def test_a_line_is_named_if_the_program_has_debugging_information(record, build):
    lines = (SOURCES / "loops.c").read_text().splitlines()
    line = 1 + lines.index("SCHEDULED(in_blocks, schedule(static))")
    assert f"in_blocks:{line}" in record(build("loops.c", "gcc", "-g")).times()


@pytest.mark.parametrize(("mode", "number"), [("crash", signal.SIGSEGV), ("pause", signal.SIGINT)])
def test_a_signal_passes_through_and_keeps_what_was_recorded(record, build, mode, number):
    def as_from_a_shell():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    running = process(build("loops.c"), mode, start_new_session=True, preexec_fn=as_from_a_shell)
    running.stdout.readline()
    if mode == "pause":
        running.send_signal(number)
    running.communicate()
    done = Recorded(running.returncode, "", "")
    assert (done.code, done.job("in_blocks").policy.name) == (-number, "gomp-static")
    assert done.caveat(number.name)


def test_piped_input_is_refused_for_a_check_before_anything_runs(record):
    os.mkfifo("pipe")
    done = record("touch", "ran", "pipe", options=["--runs", "2"])
    assert (done.code, "argument 2 is a pipe" in done.err) == (2, True)
    running = process("touch", "ran", options=["--runs", "2"])
    assert "standard input is a pipe" in running.communicate("data")[1]
    assert not Path("ran").exists()


def test_the_output_is_checked_before_anything_runs(record):
    Path("app.toml").write_text("input = 1")
    done = record("touch", "ran", "app.toml")
    assert (done.code, done.text, Path("ran").exists()) == (2, "input = 1", False)


def test_what_cannot_be_seen_gets_a_clear_message(record, build, monkeypatch):
    static = build("host.c", "gcc", "-fno-openmp", "-static")
    Path("tbb").write_bytes(Path(shutil.which("true")).read_bytes() + b"libtbb.so.12")
    Path("tbb").chmod(0o755)
    for command, words in [
        ("true", "not TBB, Rayon"),
        (static, "static executable"),
        ("./tbb", "uses TBB"),
    ]:
        done = record(command)
        assert (done.code, done.text) == (2, "")
        assert words in done.err
        assert "schedsim header" in done.err
    assert record("false").code == 1
    assert "no such program" in record("./absent").err
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd() / "empty cache"))
    monkeypatch.setenv("CC", "absent")
    assert "install GCC or Clang" in record("true").err
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "needs Linux" in record("true").err


@pytest.mark.parametrize(
    ("blocks", "halves", "trips"),
    [
        ([9] * 4 + [0] * 12, [18, 18], 4),
        ([9] * 4 + [0] * 12, [36, 0], 960),
        ([2] * 12 + [1] * 4, [14, 14], 28),
        (range(1, 17), [36, 100], 960),
    ],
)
def test_few_items_are_told_from_uneven_ones(blocks, halves, trips):
    assert from_blocks(1e5 * np.array(blocks), 1e5 * np.array(halves))[0] == trips


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("ns::(anonymous namespace)::Solver<double, 3>::step", "ns::Solver::step"),
        (
            "at::invoke_parallel<at::parallel_for<at::add(int)::{lambda()#1}>()::{lambda()#1}>",
            "at::add",
        ),
        ("__pyx_fuse_1__pyx_f_7sklearn_7cluster_6_lloyd_iterate", "iterate"),
        ("__grid_MOD_relax", "grid::relax"),
    ],
)
def test_names_are_plain(symbol, name):
    assert _plain(symbol) == name
