"""Files as people and their tools write them give the right costs, or a refusal with the cause."""

import json
import random
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from traces import costs, span, write_trace

import schedsim
from schedsim.measure.formats.ninja import parse_log
from schedsim.scenario.units import TIME

FILES = Path(__file__).parent / "reading"


@pytest.fixture
def command(cli):
    shutil.copytree(FILES, ".", dirs_exist_ok=True)
    return lambda line: cli(*line.split())


@pytest.mark.parametrize(
    ("line", "items", "work_ns"),
    [
        ("spaces.txt", 3, 22.5e6),
        ("epoch-ns.csv", 3, 300),
        ("minutes.csv", 3, 1230e9),
        ("minutes-header.csv", 2, 720e9),
        ("counts.csv --count repeat", 37, 4200e9),
        ("counts.csv --count ignore", 3, 1230e9),
        ("per-test-threads.csv --column time_ms", 4, 24e6),
        ("trace-nested.json", 3, 2.7e6),
        ("chrome-global-id.json", 2, 120e3),
        ("incremental-1.13.ninja_log", 2, 1122e6),
        ("compacted-1.13.ninja_log", 40, 2460e6),
    ],
)
def test_a_file_gives_its_items(command, line, items, work_ns):
    said = command(f"import {line} --out new.toml --json").json
    assert (said["items"], said["work_ns"]) == (items, work_ns)
    assert command("run new.toml --set pool.threads=1 --json").json["makespan_ns"] == work_ns


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import total-pandas.csv", 'line 5, column "name" holds "Total"'),
        ("import total-average.csv", 'line 5, column "name" holds "Total"'),
        ("import thousands-de.csv", "decimals or thousands"),
        ("import thousands-en.csv", "decimals or thousands"),
        ("import first-row-timeout.csv --unit s", 'line 2, column "time_s" holds "timeout"'),
        ("import counts.csv", "--count repeat"),
        ("fit per-test-threads.csv", "each row names another item"),
        ("fit fit-wall-user.csv", "no unit"),
        ("fit log-lines.txt", '"threads,time_ms"'),
    ],
)
def test_a_doubtful_file_is_refused(command, line, message):
    ran = command(line)
    assert (ran.code, message in ran.err) == (2, True)


def test_commands_say_which_columns_they_took_and_left(command):
    assert command("run timedelta.toml --json").json["makespan_ns"] == 605e9
    for line in ("run timedelta.toml", "compare timedelta.toml --vary pool.threads=1,2,3"):
        assert command(line).err.count('column "duration" (--column). Left the numbers in 1.') == 1
    assert command("run jobs-with-lists.toml").code == 0
    said = command("tune per-test-threads.csv --threads 4 --column time_ms --seconds 0.1").out
    assert "4 items" in said and 'Left the numbers in "threads"' in said
    said = " ".join(command("fit fit-wall-user.csv --unit s --json").json["found"])
    assert 'column "wall"' in said and 'Left the numbers in "user_s"' in said
    assert (
        "took 210 µs and left out 2.49 ms" in command("import trace-nested.json --name parse").out
    )


@pytest.mark.parametrize(
    ("line", "ns"),
    [
        ("fit-wall-user.csv --unit s", [10e9, 5.2e9, 2.8e9]),
        ("fit-rate.csv", [1e6 / 10, 1e6 / 19, 1e6 / 35]),
        ("bench-table.md", [1e9 / rate for rate in (56.82, 110.64, 163.05, 214.6)]),
        ("gbench-1.7.json --name each", [40.84e6, 22.28e6]),
        ("gbench-1.9.json --name each", [41.05e6, 20.31e6]),
        ("gbench-1.7.json --name shared --iteration shared", [44.02e6, 21.54e6]),
        ("gbench-1.9.json --name shared --iteration shared", [40.77e6, 20.78e6]),
    ],
)
def test_a_fit_takes_the_wall_times(command, line, ns):
    said = command(f"fit {line} --json").json
    assert [row["measured_ns"] for row in said["rows"]] == pytest.approx(ns, rel=1e-3)
    assert ("--iteration" in " ".join(said["assumed"])) == ("gbench" in line)


def seconds(folder, text, **options):
    (folder / "t.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    cost = schedsim.import_file(folder / "t.txt", **options).scenario.jobs[0].cost
    return cost.values * TIME.scale(cost.unit) / 1e12


SACCT = """\
JobID           JobName  AllocCPUS    Elapsed      State ExitCode   TotalCPU
------------ ---------- ---------- ---------- ---------- -------- ----------
4711_1            align          8   00:01:23  COMPLETED      0:0  09:58.120
4711_2                           8   00:00:05  COMPLETED      0:0  00:31.003
4711_3        call vars          8 1-00:00:00  COMPLETED      0:0 7-00:00:01
"""
FRAME = pd.DataFrame({"name": ["load data", "b", "c"], "Wall time (s)": [83, 5.0, 86400], "rss": 7})
DELTAS = FRAME.assign(took=pd.to_timedelta([83, 5, 86400], "s")).drop(columns="Wall time (s)")

RIGHT = [
    SACCT,
    "JobID|Elapsed|Timelimit|CPUTime|\n1|00:01:23|01:00:00|00:11:04|\n"
    "2|00:00:05|01:00:00|00:00:40|\n3|1-00:00:00|2-00:00:00|8-00:00:00|\n",
    "JobIDRaw,ElapsedRaw,NCPUS\n901,83,4\n902,5,4\n903,86400,4\n",
    *(frame.to_string(index=index) for frame in (FRAME, DELTAS) for index in (True, False)),
    FRAME.to_csv(),
    FRAME.reset_index(names="Unnamed: 0").to_csv(sep=";", decimal=","),
    DELTAS.to_csv(sep="\t"),
    "## Results\n\nOn my laptop:\n\n|    | name | time [s] |\n|---:|:--|--:|\n| 0 | `a` | 83 |\n"
    "| 1 | b | **5** |\n| 2 | c | 86400 |\n\nbuild: 1a2b (77)\n",
    "| name | time_s |\n|:--|-:|\n| a | 83 |\n| b | 5 |\n| c | 86400 |\n",
    "name | time_s\n--- | ---\na | 83\nb | 5\nc | 86400\n",
    "┏━━━━━━┳━━━━━━┓\n┃ name ┃ time ┃\n┡━━━━━━╇━━━━━━┩\n│ a │ 83 s │\n│ b │ 5 s │\n"
    "│ c │ 24 h │\n└───┴───┘",
    " name | duration\n------+---------\n a    | 00:01:23\n b    | 00:00:05\n c    | 24:00:00\n"
    "(3 rows)\n",
    "command,mean,stddev,median,user,system,min,max\na,83,1,82,9,9,80,85\nb,5,1,4,9,9,4,6\n"
    "c,86400,1,86401,9,9,1,99999\n",
    "| Command | Mean [s] | Min [s] | Max [s] | Relative |\n|:---|---:|---:|---:|---:|\n"
    "| `a` | 83.0 ± 1.1 | 80 | 85 | 16.6 ± 0.2 |\n| `b` | 5.0 ± 0.1 | 4 | 6 | 1.00 |\n"
    "| `c` | 86400.0 ± 9.0 | 9 | 99999 | 17280 ± 9 |\n",
    "sep=;\r\nMessung vom 3.1.2026;;\r\n;;\r\nNr.;Name;Dauer (Sek.)\r\n1;a;83,0\r\n2;b;5\r\n"
    "3;c;86.400,0\r\n",
    "Name;Laufzeit in ms\na;83.000\nb;5.000\nc;86.400.000\n",
    'name,time_ms\na,"83,000"\nb,"5,000"\nc,"86,400,000"\n',
    "nom;durée (s)\na;83\nb;5\nc;86\u202f400\n",
    "test user system elapsed %CPU\na 70.1 1.2 1:23.00 99%\nb 4.1 0.2 0:05.00 99%\n"
    "c 9 9 24:00:00 1%\n",
    "name real user sys\na 1m23.000s 9m1.0s 0m1.0s\nb 0m5.000s 0m9.0s 0m1.0s\n"
    "c 1440m0.000s 1m0s 1m0s\n",
    "83 s\n5000 ms\n24 h\n",
    "Wall time\n83 s\n5000 ms\n24 h\n",
    "name time_s\na 83 ± 1\nb 5 ± 0.1\nc 86400 ± 12\n",
    "Time, s\n83\n5\n86400\n",
    "name,end_to_end_s,95%\na,83,1\nb,5,1\nc,86400,1\n",
    "name time\na 83 s\nb 5000 ms\nc 24 hours\n",
    'duration\n0:01:23\n0:00:05\n"1 day, 0:00:00"\n',
    "id,duration\n7,PT1M23S\n8,PT5S\n9,P1D\n",
    "id,started_at,finished_at,cpu_s\n7,2025-01-01T00:00:00Z,2025-01-01T01:01:23+01:00,1\n"
    "8,2025-01-01 00:00:00.5Z,2025-01-01 00:00:05.5Z,1\n"
    "9,2025-01-01T00:00Z,2025-01-02T00:00Z,1\n",
    "start_time_s,end_time_s,queue_time_s\n1735689600.1,1735689683.1,2\n1735689600,1735689605,2\n"
    "1735689600,1735776000,1\n",
    "name,calls,total_time_s\na,9,83\nb,2,5\nc,1,86400\n",
    "name,count,time_s\na,1,83\nb,1,5\nc,1,86400\n",
    "name,iterations,real_time,cpu_time,time_unit\na,1,83000,9,ms\nb,1,5,9,s\nc,1,86400,9,s\n",
    "name,runtime,time/s\nmean,gomp,83\nsum,tbb,5\nmax,tbb,86400\n",
    "# host: lab, 8 cores\n# item time_s\n1 83\n2 5\n# again\n3 86400\n",
    "name,time_s\na,83\nname,time_s\nb,5\nc,86400\n",
    "Threads,8\nDate,2026-01-02\n\nname,time_s\na,83\nb,5\nc,86400\n",
    "name\t\ttime_s\trss\nlong name\t83\t1\nb\t\t5\t2\nc\t\t86400\t3\n",
    "time,latency_s\n1735689600,83\n1735689601,5\n1735689602,86400\n",
    "name,cpu_s,gc_time_s,wall_s\na,1,2,83\nb,1,2,5\nc,1,2,86400\n",
    "4711|00:01:23\n4712|00:00:05\n4713|1-00:00:00\n",
    FRAME.set_index("name").to_string(),
    "Seq\tHost\tStarttime\tJobRuntime\tExitval\n1\t:\t1735689600.1\t 83.000\t0\n"
    "2\t:\t1735689600.2\t  5.000\t0\n3\t:\t1735689600.3\t86400.000\t0\n",
]


@pytest.mark.parametrize("text", RIGHT, ids=range(len(RIGHT)))
def test_tables_as_tools_write_them(tmp_path, text):
    assert seconds(tmp_path, text) == pytest.approx([83, 5, 86400])


REFUSED = [
    (SACCT.replace("4711_2      ", "4711_1.batch"), "sacct -X"),
    ("id,wall,user_s\n1,n/a,5\n2,n/a,6\n", 'column "wall" holds "n/a"'),
    ("id,duration,size\n1,quick,5\n2,slow,6\n", 'column "duration" holds "quick"'),
    (",name,job_id\n0,a,4711\n1,b,4712\n", "no column clearly"),
    ("name,build_s,test_s\na,1,2\n", "more than one column"),
    ("name,time_s\na,5\nb,8\nc,3\nAverage,5.3\n", "sums up"),
    ("name,time_s\na,5\nb,8\n,13\n", "sums up"),
    ("name,time_s\na,5\nb,8\nio total,13\nc,1\nd,1\n", "sums up"),
    ("Name;Zeit\na;5,5\nb;8\nSumme;13,5\n", "sums up"),
    (FRAME[["Wall time (s)"]].describe().to_csv(), "sums up"),
    ("name,time_s\na,5\nb,7\nc,3\nYhteensä,15\n", "the sum of the other rows"),
    ("name,time_s\na,5\nb,7\nc,9\nStdev,2\n", "sums up"),
    (FRAME.pivot_table("Wall time (s)", "name", margins=True).to_csv(), "sums up"),
    ("name,wall_s,time_s\na,x,5\nb,y,3\n", 'column "wall_s" holds "x"'),
    ("time,value\n10:00:01,5\n10:00:02,7\n", "more than one column"),
    ("time\n1 550\n2 750\n", "one number or two"),
    ("start,end\n1.73569E+09,1.73570E+09\n", "a spreadsheet has rounded it"),
    ("start,end\n2025-01-01T10:00:00+01:00,2025-01-01T10:00:05\n", "time zone"),
    ("name\ttime\na\t1.200\nb\t900\n", "decimals or thousands"),
    ("time\n1.5\n2,5\n", "mark its decimals"),
    ("name,time\na,1:23\n", "hours or minutes"),
    ("name,time\na,5 MB\n", "duration"),
    ("name,time\na,>60\nb,5\n", '">60"'),
    ("name,time\na,1,5\nb,2\n", "more cells"),
    ("name,QPS\na,5\nb,6\n", "a rate"),
    ("test_a,timeout\ntest_b,5\ntest_c,7\n", '"timeout"'),
    ("test_a,hung\ntest_b,5\ntest_c,7\n", '"hung"'),
    ("NaN\n5\n7\n", '"NaN"'),
    ("1,5\n2,5\n", "more than one column"),
    ("id,time_s\n1,5\n2,\n3,7\n", 'line 3, column "time_s" holds ""'),
    ("item time_s\n1 500\n2\n", "does not fit 2 columns"),
    (pd.Series([5, None, 7], name="time_s").to_csv(index=False), "line 3"),
    ("name,time\na,425\nb,704.156\n", "decimals or thousands"),
    ("1,5 s\n2,5 s\n", "add a header"),
    ("name,time_s\na,1\n\nname,time_ms\nc,3\n", 'holds "time_ms"'),
    ("load 1,5\nsolve 2,5\n", "add a header"),
    ("[INFO] task 1 took 5.2 s\n[INFO] task 2 took 3 s\n", "log lines"),
    ("\nreal\t0m1.2s\nuser\t0m4.0s\nsys\t0m0.1s\n", "`time`"),
    (b"PK\x03\x04\x14\0[Content_Types].xml\xff", "workbook"),
    (b"\n\x2a\x08\x01\x12\xff", "protobuf"),
    (
        '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n0,k,Duration,us,5\n',
        "Nsight C",
    ),
    ("Index,KernelName,BeginNs,EndNs,DurationNs\n0,k,1,5,4\n", "rocprof"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_tables_that_leave_doubt(tmp_path, text, message):
    with pytest.raises(schedsim.ScenarioError, match=message):
        seconds(tmp_path, text, unit="s")


@pytest.mark.parametrize(
    "title", ["t/s", "QPS", "GFLOPS", "img/sec", "tok_s", "Throughput (MB/s)", "score"]
)
def test_a_rate_is_a_rate(tmp_path, title):
    unit = " tok/s" * (title == "score")
    (tmp_path / "t.csv").write_text(f"n_threads,{title},cpu_s\n1,10{unit},3\n2,20{unit},3\n")
    assert schedsim.fit(tmp_path / "t.csv").residuals.measured_ns.tolist() == [1e8, 5e7]


def test_items_may_be_called_as_statistics_are(tmp_path):
    assert seconds(tmp_path, "op,time_s\na,1\nmax pool,3\nstd::sort,1\nb,3\n").size == 4
    imported = "item,name,time_s\n0,a,1\n1,b,3\n2,mean,2\n"
    assert seconds(tmp_path, imported, column="time_s").size == 3


def random_table(rng):
    """Some costs in seconds, and a table of them in a dialect of its own."""
    ms = [
        rng.choice([rng.randint(1, 999), rng.randint(1, 9_999_999)])
        for _ in range(rng.randint(2, 6))
    ]
    layout = rng.choice([",", ";", "\t", "|", "markdown", "left", "right", " "])
    marks = str.maketrans(".,", rng.choice([".,", ".,", ",."]))
    origin = datetime(2025, 1, 1)
    columns = rng.choice(
        [
            {"time_ms": [str(own) for own in ms]},
            {"Time (ms)": [f"{own:,}".translate(marks) for own in ms]},
            {"Duration [s]": [f"{own / 1e3:.3f}".translate(marks) for own in ms]},
            {"wall (min)": [f"{own / 6e4:.11f}".translate(marks) for own in ms]},
            {"elapsed": [f"{own / 1e3:.4f} ± 0.1 s".translate(marks) for own in ms]},
            {"took": [rng.choice([f"{own} ms", f"{own}000us"]) for own in ms]},
            {"duration": [str(timedelta(milliseconds=own)) for own in ms]},
            {"duration": [str(pd.Timedelta(own, "ms")) for own in ms]},
            {
                "start_ns": [str(17 * 10**17 + 1)] * len(ms),
                "end_ns": [str(17 * 10**17 + 1 + own * 10**6) for own in ms],
            },
            {
                "start": [origin.isoformat()] * len(ms),
                "end": [str(origin + timedelta(milliseconds=own)) for own in ms],
            },
        ]
    )
    others = {
        "name": [
            rng.choice(["a", "load data", "t[1,2]", "x;y"]) + str(at) for at in range(len(ms))
        ],
        "JobID": [str(4711 + at) for at in range(len(ms))],
        "user_s": [str(rng.randint(1, 999)) for _ in ms],
        "size": [str(rng.randint(100, 999)) for _ in ms],
    }
    listed = [*columns.items(), *rng.sample(list(others.items()), rng.randint(0, 4))]
    rng.shuffle(listed)
    listed = [("", list(map(str, range(len(ms)))))] * (rng.random() < 0.3) + listed
    rows = list(zip(*([title, *cells] for title, cells in listed), strict=True))
    if rng.random() < 0.1:
        rows.append(["Total" if title == "name" else cells[0] for title, cells in listed])
        rows = rows if "name" in rows[0] else rows[:-1]
    if layout in ("left", "right"):
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        pad, gap = str.ljust if layout == "left" else str.rjust, " " * rng.randint(1, 3)
        lines = [gap.join(map(pad, row, widths)) for row in rows]
    elif layout == "markdown":
        lines = [f"| {' | '.join(row)} |" for row in rows]
        lines.insert(1, "|---" * len(listed) + "|")
    else:
        quoted = [[f'"{c}"' if layout in c and layout != " " else c for c in row] for row in rows]
        lines = [layout.join(row) for row in quoted]
    lines.insert(rng.randint(1, len(lines)), "")
    title = rng.choice([[], [], ["Run times of 3 January"], ["Nightly, on 8 cores", ""]])
    return [own / 1e3 for own in ms], rng.choice(["\n", "\r\n"]).join([*title, *lines])


def test_any_dialect_gives_the_same_costs_or_a_refusal(tmp_path):
    rng, read = random.Random(1), 0
    for _ in range(120):
        expected, text = random_table(rng)
        try:
            found = seconds(tmp_path, text)
        except schedsim.ScenarioError:
            continue
        assert found == pytest.approx(expected), text
        read += 1
    assert read > 80


def ninja(folder, version, *steps):
    """Each step is its build's start by the wall clock, its start, end, mtime and output."""
    lines = [
        f"{a}\t{b}\t{17 * 10**17 + (at + t) * 10**6 + 1}\t{out}\t{out}"
        for at, a, b, t, out in steps
    ]
    (folder / "log").write_text("\n".join([f"# ninja log v{version}", *lines]))
    return costs(schedsim.import_file(folder / "log"))


def test_modification_times_part_ninjas_builds_and_odd_ones_do_not(tmp_path):
    assert ninja(tmp_path, 5, (0, 0, 50, 50, "a"), (200, 0, 900, 900, "b")) == [900]
    assert ninja(tmp_path, 7, (0, 0, 50, 0, "a"), (200, 0, 900, 0, "b")) == [900]
    copied, restat = (0, 0, 50, -(10**9), "old"), (0, 0, 900, 899, "kept")
    assert ninja(tmp_path, 5, copied, (0, 0, 900, 900, "b")) == [50, 900]
    assert ninja(tmp_path, 7, (0, 0, 50, 0, "a"), restat) == [50, 900]


@pytest.mark.parametrize("version", ["1.11", "1.12", "1.13"])
def test_logs_that_each_ninja_really_wrote(version):
    """Three builds, with no fall in the ends before the last; and five, compacted."""
    log = parse_log((FILES / f"builds-{version}.log").read_text())
    assert ([len(build) for build in log.builds], log.is_compacted) == ([4, 2, 2], False)
    log = parse_log((FILES / f"compacted-{version}.log").read_text())
    assert ([len(build) for build in log.builds], log.is_compacted) == ([6], True)


def test_a_build_after_compacting_is_the_last(tmp_path):
    log = (FILES / "compacted-1.13.ninja_log").read_text()
    (tmp_path / "log").write_text(f"{log}0\t1300\t1798540750000000001\tf10.o\tfd\n")
    assert schedsim.import_file(tmp_path / "log").summary()["items"] == 1
    assert schedsim.import_file(tmp_path / "log", run="all").summary()["items"] == 40


def test_a_span_is_opened_only_if_its_children_cover_over_half_of_it(tmp_path):
    def items(*children):
        events = [span(f"compile {tid}", 0, 100, tid) for tid in (0, 1)]
        events += [span("parse", 1, length, tid) for tid, length in enumerate(children)]
        return costs(schedsim.import_file(write_trace(tmp_path / "t.json", events)))

    assert items(90, 60) == [60, 90]
    assert items(90, 40) == [100, 100]


@pytest.mark.parametrize("options", [[], ["--name", "a"], ["--category", "a"]])
def test_a_trace_of_sums_alone_is_refused_as_such(cli, tmp_path, options):
    events = [span("Total Frontend", 0, 9, 1) | {"args": {"count": 1, "avg ms": 0}}]
    ran = cli("import", write_trace(tmp_path / "t.json", events), "--out", "s.toml", *options)
    assert (ran.code, "sums of others" in ran.err) == (2, True)


def test_a_local_id_holds_only_within_its_process(tmp_path):
    events = json.loads((FILES / "chrome-global-id.json").read_text().replace("global", "local"))
    (tmp_path / "t.json").write_text(json.dumps(events))
    with pytest.raises(schedsim.ScenarioError, match="nothing usable"):
        schedsim.import_file(tmp_path / "t.json")
