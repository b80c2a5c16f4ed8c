"""The timeline in a real browser: each way to a call gives the numbers that the trace has."""

import re
import time
from dataclasses import replace
from decimal import Decimal
from io import BytesIO

import numpy as np
import pytest
from cases import loop
from matplotlib.image import imread

import schedsim
from schedsim.viz.timeline.html import IN_A_PAGE

pytestmark = pytest.mark.integration

COSTS = np.random.default_rng(0).uniform(500, 1500, 20_000).round(3)
COSTS[12_345] = 9000
"""It is under two pixels wide."""
HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<!--<script>",
    '"><img id=made src=x onerror=alert(1)>',
    "line\u2028and\u2029paragraph",
    "\u202egnp.exe\u200f שלום",
    "\ufeff`${alert(1)}` \\ 名前 😀",
]
BUILD = {
    "name": "build",
    "kind": "graph",
    "policy": "fifo",
    "pools": {"link": 1},
    "tasks": [
        {"name": "gen.h", "cost": "1s"},
        {"name": "config.h", "cost": "2s"},
        {"name": "headers", "phony": True, "after": ["gen.h", "config.h"]},
        {"name": "a.o", "cost": "3s", "after": ["headers"]},
        {"name": "b.o", "cost": "4s", "after": ["headers"]},
        {"name": "app a", "cost": "5s", "after": ["a.o"], "pool": "link"},
        {"name": "app b", "cost": "2s", "after": ["b.o"], "pool": "link"},
    ],
}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
_FACTS = """box => Object.fromEntries([
    ["name", box.querySelector(".name").textContent],
    ...[...box.querySelectorAll("dl div")].map(fact => [...fact.children].map(x => x.textContent)),
])"""


def ns(text):
    figure, unit = text.replace(",", "").split()
    return float(Decimal(figure) * {"s": 10**9, "ms": 10**6, "µs": 10**3, "ns": 1}[unit])


class Shown:
    """A timeline, as its user sees and works it."""

    def __init__(self, tab, nth=0):
        self.tab, self.root = tab, tab.locator("[data-schedsim]").nth(nth)
        self.root.locator("[aria-busy=false]").wait_for()
        self.lanes, self.search = self.root.locator(".lanes"), self.root.get_by_role("searchbox")
        self.lanes.scroll_into_view_if_needed()

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).first.click()

    def window(self):
        self.tab.evaluate("new Promise(requestAnimationFrame)")
        return [ns(edge) for edge in self.root.locator(".range").inner_text().split(" to ")]

    def point(self, lane, time_ns, chart=0):
        start, end = self.window()
        bars = self.root.locator(".bars").bounding_box()
        label = self.lanes.get_by_text(lane, exact=True).nth(chart).bounding_box()
        x = bars["x"] + bars["width"] * (time_ns - start) / (end - start)
        return x, label["y"] + label["height"] / 2

    def hover(self, *place):
        self.tab.mouse.move(*self.point(*place))
        return self.root.get_by_role("tooltip").evaluate(_FACTS)

    def swipe(self, *moments):
        """Each moment has the fingers' places. They are 16 ms apart, however busy the machine."""
        session, start = self.tab.context.new_cdp_session(self.tab), time.time()
        kinds = ["Start", *["Move"] * (len(moments) - 1), "End"]
        for step, (kind, fingers) in enumerate(zip(kinds, [*moments, ()], strict=True)):
            points = [{"x": x, "y": y, "id": nth} for nth, (x, y) in enumerate(fingers)]
            event = {"type": f"touch{kind}", "touchPoints": points}
            session.send("Input.dispatchTouchEvent", event | {"timestamp": start + 0.016 * step})

    def selected(self):
        return self.root.locator(".details").evaluate(_FACTS)

    def find(self, query):
        self.search.fill(query)
        self.search.press("Enter")
        return self.selected()

    def waits(self):
        return self.root.locator(".waits li").all_text_contents()

    def count(self):
        return self.root.locator(".count").inner_text()

    def colours(self, lane):
        """Along the middle of a lane, from 0 to 255."""
        _, y = self.point(lane, 0)
        strip = self.root.locator(".bars").bounding_box() | {"y": y + 8, "height": 1}
        return (255 * imread(BytesIO(self.tab.screenshot(clip=strip)))[0, :, :3]).round()


def assert_is(facts, row):
    assert (facts["on"], ns(facts["starts"]), ns(facts["ends"])) == (
        f"thread {row.worker}",
        row.start_ns,
        row.end_ns,
    )
    assert (facts.get("items") or facts["task"]).split()[0] == f"{row.offset_0:,}"


@pytest.fixture
def show(browser, tmp_path, monkeypatch):
    """Opens a report or some HTML, and at the end checks that it fetched and logged nothing."""
    monkeypatch.setattr("schedsim.report.page._result_plots", lambda result: [])
    monkeypatch.setattr("schedsim.report.page._comparison_plots", lambda comparison: [])
    path, tabs, complaints, requests = tmp_path / "page.html", [], [], []

    def opened(subject, **options):
        if isinstance(subject, str):
            path.write_text(f"<!doctype html><meta charset=utf-8>{subject}", encoding="utf-8")
        else:
            schedsim.write_report(subject, path)
        tabs.append(tab := browser.new_page(offline=True, **options))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda complaint: complaints.append(complaint))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        return Shown(tab) if options.get("java_script_enabled", True) else tab

    yield opened
    for tab in tabs:
        tab.close()
    assert complaints == []
    assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}


@pytest.fixture(scope="module")
def many():
    pool = {"threads": 4, "arrival": [0, 0, 0, "1ms"]}
    return schedsim.simulate(loop(pool, cost=COSTS, policy="pthreadpool-steal"))


def call_of(result, item):
    return next(result.trace.query("offset_0 == @item and count_0 > 0").itertuples())


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(show, many):
    shown, call = show(many), call_of(many, 777)
    mouse, middle = shown.tab.mouse, (call.start_ns + call.end_ns) / 2
    whole = shown.window()
    mouse.move(*shown.point("thread 0", middle))
    mouse.wheel(0, 1)
    assert shown.window() == whole  # the page scrolls until the timeline is chosen
    mouse.click(*shown.point("thread 0", middle))
    for _ in range(4):
        mouse.move(*shown.point("thread 0", middle))
        mouse.wheel(0, -400)
    start, end = shown.window()
    assert end - start == pytest.approx(many.makespan_ns / 256, rel=0.01)
    assert_is(shown.hover("thread 0", middle), call)
    mouse.down()
    mouse.move(*shown.point("thread 0", middle + 5000))
    mouse.up()
    assert shown.window() == pytest.approx([start - 5000, end - 5000], abs=50)


def test_the_overview_marks_out_a_window_and_then_moves_it(show, many):
    shown = show(many)
    box, mouse = shown.root.locator(".overview").bounding_box(), shown.tab.mouse
    for drag, window in (((0.2, 0.3), (0.2, 0.3)), ((0.25, 0.75), (0.7, 0.8))):
        for share, then in zip(drag, (mouse.down, mouse.up), strict=True):
            mouse.move(box["x"] + share * box["width"], box["y"] + 9)
            then()
        assert np.divide(shown.window(), many.makespan_ns) == pytest.approx(window, abs=0.002)
    thumb = shown.root.locator(".thumb").bounding_box()
    assert (thumb["x"] - box["x"]) / box["width"] == pytest.approx(0.7, abs=0.002)


def test_a_long_call_stands_out_and_only_idle_time_looks_idle(show, many):
    shown, call = show(many), call_of(many, 12_345)
    lane, track = f"thread {call.worker}", [241, 241, 241]
    at = round(len(colours := shown.colours(lane)) * call.start_ns / many.makespan_ns)
    assert colours[at + 1, 2] > 1.5 * np.median(colours[:, 2])
    assert_is(shown.hover(lane, call.start_ns - 3000), call)  # beside it is near enough
    assert (shown.colours("thread 3")[:100] == track).all()
    shown.tab.mouse.move(0, 0)
    shown.root.locator("tr", has_text="12,345").first.click()
    shown.lanes.press("Escape")
    for _ in range(3):
        assert shown.colours("thread 0")[3:-3, 0].max() < 30  # all of it is blue
        shown.lanes.press("-")
        shown.lanes.press("-")


def test_the_keyboard_alone_reaches_a_call_and_its_neighbours(show, many):
    shown = show(many)
    keys = shown.tab.keyboard
    while not shown.lanes.evaluate("lanes => lanes.matches(':focus')"):
        keys.press("Tab")
    for key in ("+", "+", "ArrowRight"):
        keys.press(key)
    assert np.divide(shown.window(), many.makespan_ns) == pytest.approx([0.425, 0.675], abs=1e-3)
    for key in ("0", "l"):
        keys.press(key)
    assert_is(shown.selected(), call_of(many, 12_345))
    keys.press("ArrowRight")
    assert_is(shown.selected(), after := call_of(many, 12_346))
    keys.press("ArrowUp")
    middle = (after.start_ns + after.end_ns) / 2
    above = many.trace.query(f"worker == {after.worker - 1} and start_ns <= {middle} < end_ns")
    assert_is(shown.selected(), next(above.itertuples()))
    keys.press("/")
    keys.type("item 19,999\n")
    assert_is(facts := shown.selected(), stolen := call_of(many, 19_999))
    assert (facts["owner"], stolen.stolen) == ("thread 3", True)
    shown.root.locator("[data-spans] button").first.press("Enter")
    assert_is(shown.selected(), call_of(many, 12_345))


def test_on_a_phone_fingers_pinch_drag_and_tap(show, many):
    shown = show(many, **PHONE, device_scale_factor=3)
    assert shown.tab.evaluate("document.documentElement.scrollWidth") == 360
    assert shown.root.locator(".bars").bounding_box()["width"] > 240
    x, y = shown.point("thread 1", many.makespan_ns / 2)
    shown.swipe(*([(x - by, y), (x + by, y)] for by in (25, 60, 100)))
    start, end = shown.window()
    assert (end - start) / many.makespan_ns == pytest.approx(0.25, abs=0.01)
    shown.swipe(*([(x - by, y)] for by in (0, 30, 60)))
    assert shown.window()[0] > start + 0.15 * (end - start)
    shown.root.locator("tr", has_text="12,345").first.tap()
    assert_is(shown.selected(), call_of(many, 12_345))
    shown.lanes.press("Escape")
    before = call_of(many, 12_344)
    shown.tab.touchscreen.tap(*shown.point("thread 2", before.start_ns + 6000))
    assert_is(shown.selected(), call_of(many, 12_345))
    shown.press("Zoom in")
    shown.press("Zoom in")
    shown.tab.touchscreen.tap(*shown.point("thread 2", (before.start_ns + before.end_ns) / 2))
    assert_is(shown.selected(), before)


@pytest.mark.parametrize("part", [".bars", ".overview"])
def test_a_flick_does_not_swallow_the_next_tap_and_the_page_still_scrolls(show, many, part):
    shown = show(many, **PHONE)
    shown.press("Zoom in")
    box, before = shown.root.locator(part).bounding_box(), shown.window()
    x, y = box["x"] + 200, box["y"] + 20
    shown.swipe(*([(x - by, y + by / 5)] for by in range(0, 180, 30)))
    assert shown.window() != before
    shown.root.get_by_role("button", name="All", exact=True).tap()
    assert shown.window() == pytest.approx([0, many.makespan_ns], rel=1e-3)
    top = shown.tab.evaluate("scrollY")
    shown.swipe(*([(x + by / 5, y + by)] for by in range(0, 180, 30)))
    shown.tab.wait_for_function("top => scrollY < top - 100", arg=top)


def test_each_highlight_steps_through_its_calls_in_order(show):
    result = schedsim.simulate("sentinel-defect")
    shown, trace = show(result), result.trace
    highlights = {"Steals": "stolen", "Sentinels": "sentinel", "Faulty calls": "faulty"}
    expected = {name: trace[trace[flag]] for name, flag in highlights.items()}
    for name, rows in (expected | {"Critical path": result.critical_path}).items():
        shown.lanes.press("Escape")
        shown.press(name)
        assert shown.count() == f"{len(rows)} matches"
        for row in rows.itertuples():
            shown.search.press("Enter")
            assert_is(shown.selected(), row)
        shown.search.press("Enter")
        assert shown.count() == f"1 of {len(rows)}"
        shown.press("Previous match")
        assert shown.count() == f"{len(rows)} of {len(rows)}"
        shown.press(name)


def test_a_task_shows_what_it_waited_for(show):
    """On three threads, "app b" is ready at 6 s, but "app a" holds the pool from 5 s to 10 s."""
    after = {"name": "test", "range": 1, "cost": "1s"}
    shown = show(schedsim.simulate({"pool": {"threads": 3}, "jobs": [BUILD, after]}))
    assert shown.find("test")["starts"] == "12 s"
    assert "build until 12 s, an earlier job" in shown.waits()
    assert (shown.find("APP B")["starts"], shown.count()) == ("10 s", "1 of 1")
    assert "app a until 10 s, in the full pool link" in shown.waits()
    assert shown.waits()[-1] == "b.o until 6 s, a dependency"
    shown.root.locator(".waits").get_by_role("button", name="b.o").click()
    assert shown.waits() == ["config.h until 2 s, a dependency", "gen.h until 1 s, a dependency"]
    shown.search.fill("headers")
    assert shown.count() == "no match"


def test_every_row_of_the_tables_leads_to_its_place(show):
    shown = show(schedsim.simulate({"pool": {"threads": 3}, "jobs": [BUILD]}))
    rows = shown.root.locator("tbody tr").all()
    assert len(rows) == 6 + 6 + 4  # the slowest calls, the hotspots and the critical path
    for row in rows:
        row.evaluate("row => row.click()")
        facts, cells = shown.selected(), row.locator("td").all_inner_texts()
        assert facts["name"] == cells[0]
        assert facts["takes"] in cells


def test_a_search_finds_an_item_in_the_middle_of_a_call(show):
    names = [f"cell {row}/{column}" for row in range(4) for column in range(6)]
    job = {"range": [4, 6], "tile": [2, 3], "cost": "1us", "names": names}
    facts = show(schedsim.simulate(loop({"threads": 2}, **job))).find("cell 3/4")
    assert (facts["name"], facts["includes"]) == ("cell 2/3 +5", "cell 3/4")
    assert facts["items"] == "2 to 3 × 3 to 5 (6)"


def test_kernels_in_streams_wait_for_each_other_and_form_hotspots(show):
    def kernel(name, stream, cost, **more):
        shape = {"kind": "kernel", "global": 1, "local": 1, "host": "main", "group_cost": cost}
        return {"name": name, "stream": stream, **shape, **more}

    jobs = [kernel("gemm", "a", "50us"), kernel("gemm #2", "a", "70us")]
    jobs += [kernel("sum", "b", "10us", stream_waits=["gemm"])]
    result = schedsim.simulate({"device": {"compute_units": 2}, "jobs": jobs})
    shown, runs = show(result), result.jobs.set_index("job")
    facts = shown.hover("stream b", runs.start_ns["sum"] + 5000)
    assert (facts["name"], ns(facts["ends"])) == ("sum", runs.end_ns["sum"])
    shown.find("sum")
    assert re.fullmatch(r"gemm until .*, an earlier job", shown.waits()[0])
    shown.root.locator("[data-hotspots]").get_by_text("gemm").click()
    assert (shown.selected()["name"], shown.count()) == ("gemm #2", "2 of 2")


@pytest.mark.parametrize("name", ["mesh-training-step", "two-streams", "preempted-tail"])
def test_every_call_has_the_numbers_of_its_row(show, name):
    result = schedsim.simulate(schedsim.load(name, {"repeat": 1}))
    calls = result.trace[result.trace["activity"].isin(["work", "transferring"])]
    walk = f"""(frame, calls) => Array.from({{length: calls}}, () => {{
        frame.querySelector("[title='Next match']").click();
        return ({_FACTS})(frame.querySelector(".details"));
    }})"""
    steps = min(len(calls), 150)
    seen = show(result).root.locator(".frame").evaluate(walk, steps)
    names = result.workers["name"]
    for facts, row in zip(seen, calls[:steps].itertuples(), strict=True):
        assert ns(facts["starts"]) == row.start_ns
        alike = calls[(calls["start_ns"] == row.start_ns) & (calls["end_ns"] == ns(facts["ends"]))]
        on = re.sub(r" and \d+ more| · .*", "", facts["on"])
        assert (facts["name"], on) in zip(alike["job"], names[alike["worker"]], strict=True)


def test_a_comparisons_charts_share_one_axis(show):
    scenario = loop({"threads": 2}, cost=["3us", "3us", "1us", "1001ns"])
    shown = show(schedsim.compare(scenario, policies=["gomp-static", "gomp-dynamic"]))
    assert shown.window() == [0, 6000]
    shown.press("Zoom in")
    static, dynamic = (shown.hover("thread 1", 1800, chart) for chart in (0, 1))
    assert (static["in"], static["items"]) == ("gomp-static", "2 to 3 (2)")
    assert (dynamic["in"], dynamic["items"], dynamic["takes"]) == ("gomp-dynamic", "1", "3 µs")
    shown.root.locator("[data-spans] button").first.click()
    assert shown.selected()["in"] == "gomp-dynamic"


def test_hostile_names_stay_text(show):
    tasks = [{"name": name, "cost": "1s", "after": HOSTILE[:at]} for at, name in enumerate(HOSTILE)]
    scenario = {"name": "x", "jobs": [{"name": HOSTILE[0], "kind": "graph", "tasks": tasks}]}
    result = schedsim.simulate(scenario)
    for shown in (show(result), show(result._repr_html_())):
        for at, name in enumerate(HOSTILE):
            facts = shown.hover("thread 0", (at + 0.5) * 1e9)
            assert (facts["name"], facts.get("job", name)) == (name, HOSTILE[0])
        assert shown.find("名前")["name"] == HOSTILE[-1]
        assert [wait.split(" until")[0] for wait in shown.waits()] == HOSTILE[-2::-1]
        assert shown.tab.title() != "run"
        assert shown.tab.locator("#made").count() == 0


def test_past_its_limit_it_keeps_the_longest_calls_and_says_so(show, many, monkeypatch):
    monkeypatch.setattr("schedsim.report.page.IN_A_PAGE", replace(IN_A_PAGE, bytes=20_000))
    shown = show(many)
    assert len(shown.root.locator("[data-charts] script").text_content()) <= 20_000 * 4 / 3
    said = re.search(r"Of 20,000 spans, the timeline holds ([\d,]+)", shown.root.inner_text())
    kept = int(said[1].replace(",", ""))
    assert 300 < kept < 20_000
    assert shown.colours("thread 0")[3:-3, 0].max() < 240  # no gap has come of it
    assert (shown.colours("thread 3")[:100] == 241).all()
    item = np.argsort(-COSTS)[kept - 40]
    assert_is(shown.find(f"item {item}"), call_of(many, item))
    shown.search.fill(f"item {COSTS.argmin()}")
    assert shown.count() == "no match"
    shown.root.locator("[data-spans] button").first.click()
    assert_is(shown.selected(), call_of(many, 12_345))


def test_dependencies_give_way_before_any_task_does(show, monkeypatch):
    cost = {"distribution": "lognormal", "mean": "1us"}
    tasks = {"generator": "layers", "layers": 4, "width": 500, "fan_in": 16, "cost": cost}
    result = schedsim.simulate({"jobs": [{"kind": "graph", "tasks": tasks}]})
    monkeypatch.setattr("schedsim.report.page.IN_A_PAGE", replace(IN_A_PAGE, bytes=25_000))
    shown, later = show(result), result.trace.query("offset_0 >= 500 and count_0 == 1")
    assert "every task, but the dependencies of only the longest" in shown.root.inner_text()
    length = later["end_ns"] - later["start_ns"]
    for at, is_whole in ((length.idxmax(), True), (length.idxmin(), False)):
        assert_is(shown.find(f"item {later.offset_0[at]}"), later.loc[at])
        assert ("leaves out" not in shown.root.locator(".waits").inner_text()) == is_whole
        assert any("a dependency" in wait for wait in shown.waits()) == is_whole


def test_a_repeated_job_waits_for_its_own_run_or_the_round_before(show):
    jobs = [{"name": name, "range": 1, "cost": "1us", "repeat": 2} for name in "ab"]
    shown = show(schedsim.simulate({"repeat": 2, "pool": {"threads": 1}, "jobs": jobs}))
    waits = []
    for _ in range(8):
        shown.search.press("Enter")
        waits += shown.waits()
    assert waits == [f"{job} until {at} µs, an earlier job" for at, job in enumerate("aabbaab", 1)]


def test_outputs_of_a_notebook_do_not_disturb_each_other_and_follow_its_theme(show):
    output = schedsim.simulate("sentinel-defect")._repr_html_()
    first = show(output * 2)
    second = Shown(first.tab, 1)
    assert first.tab.locator("img").count() == 0
    second.find("item 63")
    second.press("Zoom in")
    assert (first.window(), first.count(), second.count()) == ([0, 33_000], "", "1 of 1")
    first.lanes.scroll_into_view_if_needed()
    assert first.colours("thread 2").min() > 200
    first.tab.evaluate("document.body.style.color = 'white'")
    first.root.locator(".dark").wait_for()
    assert first.colours("thread 2").max() < 60


def test_without_scripts_the_still_and_the_tables_show(show):
    result = schedsim.simulate("sentinel-defect")
    assert show(result._repr_html_(), java_script_enabled=False).locator("img").is_visible()
    tab = show(result, java_script_enabled=False)
    assert tab.locator("#timeline tbody tr").first.inner_text().split("\t") == (
        ["scale", "0 to 15", "thread 0", "0 ns", "16 µs"]
    )


def test_a_run_of_no_time_has_a_timeline(show):
    assert show(schedsim.simulate(loop(range=0, cost=1))).window()[0] == 0
    assert show(schedsim.simulate(loop(range=1, cost=0))).find("item 0")["takes"] == "0 ns"
