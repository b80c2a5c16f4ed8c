"""`schedsim import`: files of times, what is written, and what is refused."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from cases import sample
from hypothesis import given, settings
from hypothesis import strategies as st
from traces import costs, span, write_trace

import schedsim
from schedsim.measure.formats import files

NINJA = """# ninja log v5
0\t50\t1\told.o\taa
0\t90\t1\ta.o\tbb
0\t30\t2\tb.o\tcc
0\t40\t2\ta.o\tbb
30\t45\t2\tparse.c\tdd
30\t45\t2\tparse.h\tdd
45\t50\t2\tapp\tee
"""

AWKWARD = ["=1+1", "+1", "-x", "@a", "\t=x", " pad ", "a\nb", '"q"', "'q", "# c", "Total", "1,5"]
AWKWARD += ["12", "a;b|c", "<script>", "[red]", "../x", "\x1b[0m\0", "é\u2028", "```", "a #2", "a"]


def test_a_ninja_log_gives_its_last_build_with_each_step_once(tmp_path):
    path = tmp_path / ".ninja_log"
    path.write_text(NINJA)
    build = schedsim.import_file(path)
    assert (costs(build), build.scenario.pool.threads) == ([30, 40, 15, 5], 2)
    assert build.result.makespan_ns == 50e6
    assert (
        schedsim.simulate(build.scenario).makespan_ns == 50e6
    )  # the log shows that the link waited
    assert costs(schedsim.import_file(path, run=1)) == [50, 90]
    assert sorted(costs(schedsim.import_file(path, run="all"))) == [5, 15, 30, 40, 50]
    with pytest.raises(schedsim.ScenarioError, match="a build from 1 to 2"):
        schedsim.import_file(path, run=3)


def test_a_compacted_ninja_log_is_taken_whole(tmp_path):
    lines = [f"0\t{end}\t1\t{end}.o\t{end}" for end in (5, 2, 9, 7, 1, 3)]
    (tmp_path / "log").write_text("\n".join(["# ninja log v6", *lines]))
    assert sorted(costs(schedsim.import_file(tmp_path / "log"))) == [1, 2, 3, 5, 7, 9]


def test_durations_of_tests_a_table_and_an_array(cli):
    Path(".test_durations").write_bytes(gzip.compress(b'{"t.py::a[1]": 3, "t.py::b": 1.5}'))
    Path("times.csv").write_text("Timings\nhost;test name;Time (s)\nsecret;a;3\nsecret;b;1,5\n")
    np.save("times.npy", [3000, 1500])
    for arguments in ([".test_durations"], ["times.csv"], ["times.npy", "--unit", "ms"]):
        said = cli("import", *arguments, "--out", "out/s.toml", "--threads", 2, "--json").json
        assert (said["items"], said["work_ns"]) == (2, 4.5e9)
        assert "secret" not in "".join(Path(file).read_text() for file in said["files"])
        assert cli("run", "out/s.toml", "--json").json["makespan_ns"] == pytest.approx(3e9, 0.001)


def test_a_table_of_starts_and_ends_gives_costs_and_the_real_run(tmp_path):
    (tmp_path / "t.csv").write_text("task,start,end\na,10,13\nb,11,12\nc,13,15\n")
    loop = schedsim.import_file(tmp_path / "t.csv", unit="us")
    assert (costs(loop), loop.scenario.pool.threads) == ([3000, 1000, 2000], 2)
    assert loop.result.makespan_ns == 5000


def test_without_out_it_says_what_it_found_and_writes_nothing(cli):
    Path("log").write_text(NINJA)
    ran = cli("import", "log")
    assert all(words in ran.out for words in ("a ninja log", "build 2 of 2", "at best"))
    assert [path.name for path in Path().iterdir()] == ["log"]


def test_the_real_run_is_saved_as_a_result(cli):
    Path("log").write_text(NINJA)
    assert cli("import", "log", "--result", "real").code == 0
    assert schedsim.read("real").makespan_ns == 50e6
    assert Path("real/gantt.png").is_file()


def names_after_saving(folder, names, shape):
    events = [span(name, 2 * at, 1) for at, name in enumerate(names)]
    imported = schedsim.import_file(write_trace(folder / "t.json", events), as_=shape)
    scenario, table = imported.save(folder / "t.toml")
    assert schedsim.load(scenario) == imported.scenario
    with table.open(newline="", encoding="utf-8") as file:
        assert not any(cell[:1] in "=+-@\t\r" for row in csv.reader(file) for cell in row if cell)
    if shape == "jobs":
        return [job.name for job in imported.scenario.jobs]
    assert schedsim.import_file(table).scenario.jobs[0].names == imported.scenario.jobs[0].names
    return list(imported.scenario.jobs[0].names)


@pytest.mark.parametrize("shape", ["items", "jobs"])
def test_names_come_back_as_typed_and_are_never_formulas(tmp_path, shape):
    assert names_after_saving(tmp_path, AWKWARD, shape) == AWKWARD
    assert names_after_saving(tmp_path, ["a;b", "c;d"], shape) == ["a;b", "c;d"]
    assert names_after_saving(tmp_path, ["1", "2"], shape) == ["1", "2"]


@settings(max_examples=15)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True))
def test_any_names_survive_a_table_of_jobs(tmp_path, names):
    assert names_after_saving(tmp_path, names, "jobs") == names


def test_repeated_names_are_numbered_around_those_that_are_taken(tmp_path):
    assert names_after_saving(tmp_path, ["a", "a", "a #2"], "jobs") == ["a", "a #3", "a #2"]


@pytest.mark.parametrize("category", ["kernel", "cpu_op"])
def test_no_unknown_field_is_copied(cli, category):
    event = span("add", 0, 1, "secret", category, correlation=1, path="/secret") | {"x": "secret"}
    device = {"id": 0, "name": "GPU", "uuid": "secret"}
    write_trace(Path("t.json"), [event], traceName="secret", deviceProperties=[device])
    ran = cli("import", "t.json", "--out", "t.toml")
    assert ran.code == 0
    assert "secret" not in ran.out + Path("t.toml").read_text() + Path("t-jobs.csv").read_text()


@pytest.mark.parametrize(
    ("file", "option"),
    [("a.csv", "--out=./a.csv"), ("a-tasks.csv", "--out=a.toml"), ("result.json", "--result=.")],
)
def test_the_input_is_never_replaced(cli, file, option):
    Path(file).write_text(NINJA)
    ran = cli("import", file, option)
    assert (ran.code, "would replace an input" in ran.err) == (2, True)
    assert [path.read_text() for path in Path().iterdir()] == [NINJA]


@pytest.mark.parametrize("ending", ["", ",\n", "\n", ",\n]\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_array_of_events_may_end_as_an_appending_writer_leaves_it(tmp_path, ending, pack):
    events = ",\n".join(json.dumps(span("task", 10 * at, at)) for at in (1, 2, 3))
    (tmp_path / "t").write_bytes(pack(f"[{events}{ending}".encode()))
    imported = schedsim.import_file(tmp_path / "t")
    assert costs(imported) == [1, 2, 3]
    assert any("lacks its closing ]" in line for line in imported.assumed) == ("]" not in ending)


@pytest.mark.parametrize(
    "text", ["[1.5, 2, 3]", "[\n 1.5,\n 2,\n 3\n]", '[["a",1.5],["b",2],["c",3]]']
)
def test_a_json_list_gives_an_item_for_each_entry(tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    assert costs(schedsim.import_file(tmp_path / "t.json", unit="ms")) == [1.5, 2, 3]


@pytest.mark.parametrize("options", [[], ["--as", "items", "--result", "real"], ["--as", "jobs"]])
def test_no_unknown_field_of_a_trace_reaches_any_output(cli, options):
    private = {"host": "secret", "secret": ["secret"]}
    shape = {"grid": [2, 1, 1], "block": [32, 1, 1], "correlation": 1, **private}
    where = {"pid": "secret", "tid": "secret 7", "args": shape, "id": "secret", **private}
    events = [span("k", 5, 2) | where | {"cat": cat} for cat in ("kernel", "cuda_runtime")]
    events.append({"ph": "M", "name": "thread_name", **where, "args": {"name": "secret"}})
    trace = {"traceEvents": events, "deviceProperties": [{"id": 0, **private}], **private}
    Path("t.json").write_text(json.dumps(trace))
    ran = cli("import", "t.json", "--out", "t.toml", *options)
    written = [path for path in Path().rglob("*.*") if path.name != "t.json"]
    assert (ran.code, len(written) >= 2) == (0, True)
    assert "secret" not in ran.out + ran.err
    assert [path for path in written if b"secret" in path.read_bytes()] == []


WHOLE = json.dumps({"traceEvents": [span("secret", at, 1) for at in range(50)]}).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:-20], "cut short"),
        (WHOLE[:-2], "cut short"),
        (gzip.compress(WHOLE)[:-20], "cut short"),
        (WHOLE.replace(b'"dur"', b"dur"), "not valid JSON"),
        (WHOLE.replace(b"secret", b"\xff"), "not valid JSON"),
        (b'[{"ph": "X", "ts": 1, "dur": 1}, {"ph": "X", "ts', "cut short"),
        (b'[{"ph": "X", "ts": 1, "dur": 1}, {"args": {"secret": 1},', "cut short"),
        (b'[{"ph": "X", "ts": 1, "dur": 1, "cat": "Node", "name": "a_kernel_time"},', "cut short"),
        (b"[1.5, 2]", "--unit ms"),
        (b'[1.5, "secret"]', "[1]: expected a finite time"),
        (NINJA[:-9].encode(), "line 8 is cut short"),
        (b" \n", "empty"),
        (b"// saved on Monday\n" + WHOLE, "text before its JSON"),
        (b"start_ms,end_ms\n5,4\n", "line 2"),
        (b"[]", "nothing usable"),
        (b'{"traceEvents": 5}', "nothing usable"),
        (b'[{"ph": "M", "name": "x"}, 3, {"ph": "X", "ts": 1e999999, "dur": 1}]', "nothing usable"),
        (b'[{"ph": "X", "ts": 1, "dur": 0}]', "every time in it is zero"),
        (
            b'[{"ph": "b", "id": 1, "cat": "cpu_op", "ts": 1},'
            b' {"ph": "e", "id": 1, "cat": "cpu_op", "ts": 1}]',
            "every time in it is zero",
        ),
        (b'{"name": "secret"}', "nothing usable"),
        (b'{"a": 1, "b": -1}', '"b": expected a finite number'),
        (b"time_s\n1e12\n", "106 days"),
        (b"time\n1\n", "--unit ms"),
        (b"\x89PNG\r\n\x1a\n\0", "not UTF-8"),
        (b'[{"a":' + b"[" * 9999 + b"]" * 9999 + b"}]", "deeper than"),
        (gzip.compress(b"[{" + b'"", ' * 2**20), "limit of 2 MiB once unpacked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause_and_nothing_is_written(
    cli, monkeypatch, content, message
):
    monkeypatch.setattr(files, "MAX_BYTES", 2**21)
    Path("bad").write_bytes(content)
    ran = cli("import", "bad", "--out", "t.toml")
    assert (ran.code, ran.err.startswith("error: bad: ")) == (2, True)
    assert message in ran.err
    assert "secret" not in ran.err
    assert [path.name for path in Path().iterdir()] == ["bad"]


@pytest.mark.parametrize(
    ("name", "makespan_ns", "tolerance"),
    [
        ("kineto-mi300x-bert.json.gz", 3.5e6, 0.01),
        ("onnxruntime-resnet.json", 32_640e3, 0),
        ("clang-time-trace.json", 569e6, 0.02),
        ("kati.ninja_log", 4846e6, 0.03),
    ],
)
def test_a_real_file_imports_and_runs_with_no_options(cli, name, makespan_ns, tolerance):
    assert cli("import", sample(name), "--out", "t.toml").code == 0
    assert cli("run", "t.toml", "--json").json["makespan_ns"] == pytest.approx(
        makespan_ns, rel=tolerance
    )
