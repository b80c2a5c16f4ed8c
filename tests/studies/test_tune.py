"""The search for the best settings, and what it says of them."""

import json
import shlex
from itertools import count

import numpy as np
import pytest

import schedsim
from schedsim.studies.conditions import Condition, Uncertainty
from schedsim.studies.cost_samples import has_structure
from schedsim.studies.difference import saving_in_words

OVERHEADS = {"call_overhead": 20, "claim_overhead": 30, "contention": 40, "fork_overhead": 300}
BIG_LAST = [
    {"name": "little", "count": 2, "speed": 0.25, "cpus": [8, 9]},
    {"name": "big", "count": 2, "cpus": [2, 3]},
]
CLUSTERED = [1e6] * 8 + [1e3] * 24
"""Static gives the first of four threads all eight long items: 8 ms against 2.006 at best."""


def loop(cost, policy="gomp-static", threads=4, job=(), pool=(), **more):
    job = {"name": "loop", "cost": cost, "policy": policy, **dict(job)}
    return {"pool": {"threads": threads, **dict(pool)}, "jobs": [job], **more}


def tune(scenario, **options):
    return schedsim.tune(scenario, **{"seeds": 2} | options)


def makespan(scenario, settings):
    return schedsim.simulate(schedsim.load(scenario, settings), keep_trace=False).makespan_ns


def test_the_gain_its_range_the_bound_and_the_simplest_of_the_ties():
    tuning = schedsim.tune(loop(CLUSTERED))
    summary, (low, high) = tuning.summary(), tuning.gain_range
    # Dynamic, and static with a chunk of 1 or 2, all reach the bound. Dynamic needs no number.
    assert tuning.settings == {"jobs.*.policy": "gomp-dynamic"}
    assert (summary["makespan_ns"], summary["lower_bound_ns"]) == (2.006e6, 2.006e6)
    assert 0.68 < low < tuning.gain == pytest.approx(1 - 2.006 / 8)
    assert tuning.gain <= high < 0.78
    assert tuning.result.makespan_ns == tuning.table["makespan_ns"][0] == 2.006e6
    assert summary["verdict"].startswith("Use gomp-dynamic: it saves 7")
    assert "The saving is mainly in imbalance" in str(tuning)


def test_it_stays_within_the_runtime_and_its_version_unless_told_otherwise():
    scenario = loop(CLUSTERED, "llvm-static")
    assert tune(scenario, keep="chunk").table["setting"].str.startswith("llvm-").all()
    moved = tune(scenario, runtime="GCC", keep="threads,chunk")
    assert moved.settings == {"jobs.*.policy": "gomp-dynamic"}
    debian = tune(loop(CLUSTERED, "pthreadpool-original"), keep="threads")
    assert debian.table["setting"].str.startswith("pthreadpool-original").all()
    tried = tune(scenario, runtime="lb4omp", keep="threads,chunk").table["setting"].tolist()
    assert "lb4omp-fac2" in tried and "llvm-steal" not in tried


def test_the_choice_hardly_matters_only_if_every_usual_schedule_is_as_good():
    long, short = (tune(loop(cost, job={"range": 64}, pool=OVERHEADS)) for cost in ("1ms", 200))
    assert (long.settings, long.summary()["matters"]) == ({}, False)
    assert "hardly matters" in str(long)
    assert (short.settings, short.summary()["matters"]) == ({}, True)
    assert "hardly matters" not in str(short)


def test_a_setting_with_violations_is_never_recommended(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import schedsim\n"
        "@schedsim.policy('mine')\n"
        "class Mine:\n"
        "    def __init__(self, loop, stride: int = 2):\n"
        "        self.tiles = iter(range(0, loop.tiles, stride))\n"
        "    def claim(self, thread, now, last_body_time):\n"
        "        tile = next(self.tiles, None)\n"
        "        return schedsim.finish() if tile is None else schedsim.take(tile, 1)\n"
    )
    (tmp_path / "s.toml").write_text('[[jobs]]\nrange = 8\ncost = "1ms"\npolicy = "mine"')
    command = ("tune", "s.toml", "--plugin", "mine.py", "--seeds", 1)
    ran = cli(*command, "--json")
    assert (ran.code, ran.json["settings"]) == (0, {"jobs.*.policy.stride": 1})
    assert ran.json["gain"] is ran.json["gain_range"] is None
    ran = cli(*command, "--keep", "chunk")
    assert ran.code == 1
    assert "Nothing can be recommended" in ran.out


def test_a_change_that_loses_with_doubled_overheads_is_not_recommended():
    """Static takes 6 µs. Dynamic takes 4 and five claims, so 5 with half and 8 with double."""
    cost = {"distribution": "ramp", "start": "3.5us", "stop": "0.5us"}
    scenario = loop(cost, threads=2, job={"range": 4}, pool={"claim_overhead": 500})
    tuning = tune(scenario, keep=["threads", "chunk"], overrides={"jobs.*.policy": "gomp-static"})
    assert makespan(scenario, {"jobs.*.policy": "gomp-dynamic"}) < makespan(scenario, {})
    assert tuning.settings == {}
    assert tuning.summary()["verdict"] == "This scenario cannot tell: it depends on the overheads."


def test_threads_go_to_the_fast_cores_by_their_cpu_numbers_if_those_are_known():
    scenario = loop("1ms", threads=2, job={"range": 2}, machine={"cores": BIG_LAST})
    tuning = tune(scenario)
    assert tuning.settings == {"pool.placement": "fastest"}
    assert 'OMP_PROC_BIND=close OMP_PLACES="{2}:2"' in tuning.advice
    unknown = "\n".join(tune(scenario, overrides={"machine.cores.big.cpus": None}).advice)
    assert "OMP_PLACES" not in unknown and '"big" cores' in unknown
    unnamed = {"machine.cores": [{"count": 2, "speed": 0.25}, {"count": 2}]}
    assert '"speed 1" cores' in tune(scenario, overrides=unnamed, keep="chunk").advice[-1]


def test_more_threads_than_the_scenario_has_are_only_mentioned():
    scenario = loop("1ms", threads=2, job={"range": 8}, machine={"cores": [{"count": 8}]})
    tuning = tune(scenario, keep="chunk")
    assert tuning.settings == {}
    assert (
        "More threads would pay: 8 save a further 75% (--threads 8)." in tuning.summary()["notes"]
    )


def test_a_loss_that_no_setting_removes_is_the_headline():
    scenario = loop("1us", job={"range": 8, "repeat": 2, "gap": "1ms"}, pool=OVERHEADS)
    verdict = tune(scenario, keep="chunk").summary()["verdict"]
    assert verdict.startswith("100% of the time goes to serial time between jobs")


def test_for_cpu_time_idle_threads_sleep():
    scenario = loop("10us", job={"range": 8, "repeat": 2, "gap": "1ms"}, pool={"wake_latency": 50})
    assert tune(scenario, keep="chunk").settings == {}
    tuning = tune(scenario, objective="cpu", keep="threads,chunk")
    assert tuning.settings == {"pool.spin": 0}
    assert "OMP_WAIT_POLICY=passive" in tuning.advice


def test_a_percentile_of_a_repeated_job_is_of_its_repeats():
    """Only the first of ten repeats has to wake its threads."""
    pool = {"start_asleep": True, "wake_latency": 900, "claim_overhead": 0}
    scenario = loop(100, threads=2, job={"range": 2, "repeat": 10}, pool=pool)
    current = tune(scenario, objective="p50", keep="chunk,spin").summary()["current"]
    assert (current["objective_ns"], current["makespan_ns"]) == (100, 1900)


def test_structure_is_seen_in_trends_periods_and_clusters_but_seldom_in_a_shuffle():
    rng, place = np.random.default_rng(0), np.arange(600)
    noise = rng.lognormal(0, 0.5, 600)
    for shape in (1 + place / 600, 1 + (place % 7 == 0), 1 + 20 * (abs(place - 99) < 4)):
        assert has_structure(noise * shape)
    assert sum(has_structure(rng.lognormal(0, 1.2, 200)) for _ in range(100)) <= 7


RECORDED = {
    "pool": {"threads": 4, **OVERHEADS},
    "jobs": [
        {"name": "fine", "range": 100, "cost": 20, "policy": "gomp-dynamic", "repeat": 1},
        {"name": "lumps", "range": 64, "cost": {"steps": [800, 1, 1, 1]}, "policy": "gomp-static"},
        {"name": "locked", "range": 8, "cost": {"steps": [800, 1]}, "policy": "gomp-static"},
    ],
    "source": {"unknown_trips": ["lumps"], "unknown_schedules": ["locked"], "unknown": ["Locks."]},
}


def test_each_named_loop_gets_the_advice_that_its_source_allows():
    tuning = tune(RECORDED, keep="threads")
    assert {key.split(".")[1] for key in tuning.settings} == {"fine", "lumps"}
    advice = "\n".join(tuning.advice)
    assert "fine:\n  #pragma omp parallel for schedule(static)\n" in advice
    assert ", 1 + n / " in advice.partition("lumps:")[2]  # a share of an unknown count
    headline = " ".join(str(tuning).partition("\n\n")[0].split())
    assert tuning.gain_range[0] == 0 and 'if the time of "lumps" is in a few long' in headline
    assert "write schedule(runtime) and record with OMP_SCHEDULE=static" in headline
    assert "locked" not in advice and "OMP_SCHEDULE" not in advice
    assert tuning.caveats == tuning.summary()["caveats"] == ["Locks."]


def test_a_recording_that_was_too_fast_on_many_threads_does_not_get_them():
    """With 4 threads the model took a third of the real time, so 2 were really faster."""
    source = {"errors": {"2": 0.0, "4": -0.667}}
    tuning = tune(loop("1ms", job={"range": 4}, source=source), keep="policy,chunk")
    assert tuning.settings == {"pool.threads": 2}


def test_a_pthreadpool_loop_gets_a_tile():
    """With 100 a call, four tiles of 16 take 100 + 160 each."""
    scenario = loop(10, "pthreadpool-steal", job={"range": 64}, pool={"call_overhead": 100})
    tuning = tune(scenario, keep="threads,policy")
    assert (tuning.settings, tuning.result.makespan_ns) == ({"jobs.*.tile": [16]}, 260)


@pytest.mark.parametrize("cost", [64, [64]])
def test_a_kernel_gets_a_local_size_and_keeps_its_work(cost):
    """One group of 64 items of 1 leaves three of four units idle."""
    kernel = {"name": "k", "kind": "kernel", "global": [64], "local": [64], "group_cost": cost}
    scenario = {"device": {"compute_units": 4}, "jobs": [kernel]}
    settings = json.loads(json.dumps(schedsim.tune(scenario).summary()))["settings"]
    assert makespan(scenario, settings) == 16


def test_an_fpga_kernel_gets_a_simd_width():
    assert "[[intel::num_simd_work_items(16)]]" in schedsim.tune("simd-or-units").advice


@pytest.mark.parametrize(
    ("name", "mapping"), [("mesh-order", "jax-current"), ("mesh-training-step", "best")]
)
def test_a_mesh_gets_jaxs_own_mapping_unless_another_is_better(name, mapping):
    tuning = schedsim.tune(name, overrides={"mesh.mapping": "jax-forward"})
    assert tuning.settings == {"mesh.mapping": mapping}


@pytest.fixture
def times(tmp_path):
    (tmp_path / "times.csv").write_text("\n".join(map(str, CLUSTERED)))
    return "times.csv", "--unit", "ns", "--threads", 4, "--keep", "chunk", "--seeds", 1


def test_a_file_of_times_needs_no_scenario(cli, times):
    ran = cli("tune", *times, "--runtime", "gomp")
    assert ran.code == 0
    for part in (
        "schedule(dynamic)",
        "OMP_SCHEDULE=dynamic",
        "74.9% less",
        "assumed, not measured",
    ):
        assert part in ran.out
    summary = cli("tune", *times, "--json").json
    same = schedsim.tune("times.csv", unit="ns", threads=4, keep="chunk", seeds=1).summary()
    assert {key: summary[key] for key in same} == same
    assert summary["assumed_overheads_ns"]["pool.fork_overhead"] == 1000


def test_overheads_that_are_given_are_not_called_assumed(cli, times, tmp_path):
    summary = cli("tune", *times, "--set", "pool.fork_overhead=2us", "--json").json
    assert "pool.fork_overhead" not in summary["assumed_overheads_ns"]
    assert "pool.join_overhead" in summary["assumed_overheads_ns"]
    host = '[pool]\nclaim_overhead = "9ns"  # measured\nsteal_overhead = "9ns"  # assumed: a guess'
    (tmp_path / "h.toml").write_text(host)
    summary = cli("tune", *times, "--host", "h.toml", "--json").json
    assert set(summary["assumed_overheads_ns"]) == {"pool.steal_overhead"}
    assert summary["notes"][0].startswith("The overheads are those of h.toml.")
    scenario = loop(CLUSTERED, machine={"preset": "server"}, pool={"fork_overhead": 7})
    assumed = tune(scenario, keep="threads,chunk,spin").summary()["assumed_overheads_ns"]
    assert "pool.contention" in assumed and "pool.fork_overhead" not in assumed


def test_one_long_item_is_the_headline_and_spare_threads_are_named():
    tuning = tune([1, 1, 50, 1], unit="ms", threads=8, keep="chunk")
    assert "waiting for item 2: only splitting it" in tuning.summary()["verdict"]
    assert "Fewer threads would do" in str(tuning)


def test_no_items_are_no_fault():
    assert tune([], unit="ms", threads=2).settings == {}


def test_a_long_item_that_comes_last_suggests_reordering():
    """Whoever takes the last item has already worked; first, it would run beside the rest."""
    told = str(tune([1] * 8 + [4, 1], unit="s", threads=3, keep="chunk"))
    assert "longest first takes 5 s" in told


def test_a_short_loop_is_better_on_fewer_threads_than_were_offered():
    tuning = tune([10] * 6, unit="ns", threads=3, runtime="pthreadpool", keep="policy")
    assert tuning.result.jobs["threads"][0] == 1


def test_the_printed_options_reproduce_the_recommendation(cli):
    start = ("clustered-costs", "--set", "jobs.*.policy=gomp-guided")
    options = ("--keep", "chunk,threads", "--seeds", 1)
    printed = cli("tune", *start, *options).out.partition("To run it, add: ")[2]
    ran = cli("run", *start, *shlex.split(printed), "--json")
    assert ran.json["makespan_ns"] == cli("tune", *start, *options, "--json").json["makespan_ns"]


def test_names_stay_text_in_a_notebook():
    jobs = [{"name": name, "cost": [1, 2], "policy": "gomp-static"} for name in ("<b>", "a.b")]
    jobs[1]["policy"] = "rayon"
    html = tune({"pool": {"threads": 2}, "jobs": jobs}, keep="chunk")._repr_html_()
    assert "&lt;b&gt;:" in html


@pytest.mark.parametrize("seconds", [1e-9, 3, 6])
def test_the_time_limit_is_kept_and_still_gives_an_answer(monkeypatch, seconds):
    """On a clock that moves by 0.1 s with each simulation."""
    runs, now = count(1), [0.0]
    monkeypatch.setattr("time.process_time", lambda: now[0])
    summary = schedsim.tune(
        loop(CLUSTERED), seconds=seconds, progress=lambda *_: now.__setitem__(0, next(runs) / 10)
    ).summary()
    assert now[0] <= seconds + 0.3
    assert bool(summary["settings"]) == (seconds > 1)
    assert any("time limit" in note for note in summary["notes"])


def test_compiling_does_not_count_towards_the_time_limit(monkeypatch):
    """On a clock that leaps by 100 s during the first simulation, which is compiled."""
    ticks = count()
    monkeypatch.setattr("time.process_time", lambda: 100.0 * bool(next(ticks)))
    tuning = tune(loop(np.repeat(CLUSTERED, 20), "gomp-dynamic"), keep="chunk,threads")
    assert tuning.summary()["tried"] == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["times.csv", "--threads", 4], "unit"),
        (["times.csv", "--unit", "ms"], "--threads 16"),
        (["missing.csv", "--unit", "ms", "--threads", 4], "missing.csv"),
        (["times.csv", "--unit", "ms", "--threads", 0], "threads = 0"),
        (["times.csv", "--unit", "ms", "--threads", 4, "--runtime", "openmp"], '"gomp" or "llvm"'),
        (["times.csv", "--unit", "ms", "--host", "times.csv"], "not valid TOML"),
        (["big-little", "--objective", "fast"], '"p95"'),
        (["big-little", "--keep", "thread"], 'did you mean "threads"'),
        (["big-little", "--unit", "ms"], "file of times"),
        (["big-little", "--runtime", "ninja"], "it cannot run"),
        (["mesh-order", "--objective", "cpu"], "thread pool"),
    ],
)
def test_bad_input(cli, times, args, message):
    ran = cli("tune", *args)
    assert ran.code == 2
    assert message in ran.err


@pytest.mark.parametrize(
    ("source", "least"),
    [({"errors": {"4": 0.0}}, 0.04), ({"errors": {"4": 0.0}, "margin": 0.2}, 0.13)]
    + [({"errors": errors}, 0.16) for errors in ({}, {"1": 0.0, "2": 0.0}, {"1": 0.3, "4": 0.0})],
)
def test_a_recordings_range_is_as_wide_as_its_error_or_its_lack_of_a_check(source, least):
    """Static takes 3.5 ms, and dynamic 2. Without a source that gain is known closely."""
    cost = {"distribution": "ramp", "start": "40us", "stop": 0}
    scenario = loop(cost, job={"range": 400, "bytes_per_item": 0, "overlap": 0})
    (low, high), (wide_low, wide_high) = (
        tune(each, keep="threads,chunk", seeds=1).gain_range
        for each in (scenario, scenario | {"source": source})
    )
    assert high - low < 0.02 and wide_low < low < high < wide_high
    assert least < wide_high - wide_low < 0.3


def test_a_suite_in_an_unknown_order_is_judged_in_others_too():
    names = [f"t.py::test_{at}" for at in range(16)]
    suite = loop(["10s", "0.1s"] * 8, "xdist-load", 2, {"names": names})
    known, unknown = (
        tune(suite | {"source": source}, keep="threads,policy,chunk").summary()["conditions"]
        for source in ({}, {"unknown_orders": ["loop"]})
    )
    assert set(unknown) - set(known) == {"other orders of the items"}


def test_an_unknown_order_keeps_files_and_the_cases_of_a_function_together():
    names = ["a::f[0]", "a::f[1]", "a::g", "b::h", "b::i"]
    job = {"names": names, "groups": [name[0] for name in names]}
    suite = loop([1, 10, 100, 1e3, 1e4], "xdist-load", 2, job, source={"unknown_orders": ["loop"]})
    result = schedsim.simulate(suite)
    uncertainty = Uncertainty([result])
    draws = (uncertainty.draw(result.scenario, Condition(1, True), n) for n in range(30))
    orders = {tuple(draw.jobs[0].cost.values.argsort().argsort()) for draw in draws}
    assert orders == {(*a, *b) for a in ((0, 1, 2), (2, 0, 1)) for b in ((3, 4), (4, 3))}


def test_kept_threads_are_not_left_idle_by_one_large_tile():
    scenario = loop("5us", "pthreadpool-original", 2, {"range": 64}, {"fork_overhead": "1ms"})
    assert tune(scenario, objective="cpu", keep="policy").result.jobs["threads"][0] == 1
    assert tune(scenario, objective="cpu", keep="policy,threads").result.jobs["threads"][0] == 2


def test_a_range_that_reaches_below_zero_says_that_a_run_may_lose():
    assert saving_in_words(-0.011, 0.204) == "saves up to 21%, though a single run may lose 2%"
    assert saving_in_words(-0.002, 0.204) == "saves 0% to 21%"


def test_a_pool_that_holds_a_graph_back_is_not_called_its_chain():
    tasks = [{"name": name, "cost": "1s", "pool": "link"} for name in "abc"]
    job = {"name": "g", "kind": "graph", "policy": "ninja", "pools": {"link": 1}, "tasks": tasks}
    verdict = tune({"pool": {"threads": 4}, "jobs": [job]}).summary()["verdict"]
    assert verdict.startswith("A chain of 1 task takes 1 s, but pools or overheads set the limit")
    assert "past -j 1 (3 s)" in verdict
