"""What `run` and `tune` say of a scenario whose `[source]` is a recording's."""

import pytest

import schedsim

EVEN = {"name": "even", "range": 960, "cost": "100us", "policy": "gomp-static"}
RAMP = {"name": "ramp", "range": 960, "cost": {"steps": [0, 2e5]}, "policy": "gomp-static"}


def recorded(threads, *jobs, **source):
    tables = {"source": {"errors": {}, **source}, "pool": {"threads": threads}}
    return {**tables, "jobs": list(jobs or [EVEN])}


def bounds_ms(scenario):
    summary = schedsim.simulate(scenario).summary()
    return summary["makespan_low_ns"] / 1e6, summary["makespan_high_ns"] / 1e6


@pytest.mark.parametrize(
    ("threads", "source", "expected"),
    [
        (2, {}, (48 / 1.3, 48 * 1.3)),
        (2, {"errors": {"1": 0.1, "2": 0}}, (48 / 1.15, 48 * 1.05)),
        (2, {"errors": {"2": -0.5}, "margin": 0.1}, (48 / 1.1, 48 * 2.1)),
        (8, {"errors": {"2": 0}}, (12 / 1.3, 12 * 1.3)),
    ],
)
def test_a_recordings_makespan_is_a_range_that_its_check_narrows(threads, source, expected):
    assert bounds_ms(recorded(threads, **source)) == pytest.approx(expected)


@pytest.mark.parametrize(("share", "most"), [(0.25, 24 + 72 / 8), (1, 96)])
def test_a_serial_share_puts_amdahls_law_at_the_top_of_the_range(share, most):
    scenario = recorded(8, serial_shares={"even": share})
    assert bounds_ms(scenario) == pytest.approx((12 / 1.3, most * 1.3), rel=1e-4)


def test_a_check_that_passed_rules_out_long_waits_with_as_many_threads():
    source = {"errors": {"8": 0}, "serial_shares": {"even": 1}}
    assert bounds_ms(recorded(8, **source))[1] == pytest.approx(12 * 1.05)
    assert bounds_ms(recorded(16, **source))[1] == pytest.approx(96 * 1.3)


def test_a_loop_that_may_be_serial_lowers_the_least_gain_from_another():
    source = {"unknown_schedules": ["even"]}
    free, waiting = (
        schedsim.tune(recorded(8, EVEN, RAMP, **source, serial_shares=shares), keep="threads")
        for shares in ({}, {"even": 1})
    )
    assert free.gain_range[0] > 0.2
    assert 0 < waiting.gain_range[0] < 12 / (96 + 24)
    assert waiting.gain_range[1] >= 12 / (12 + 24)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"unknown_schedules": ["even"], "serial_shares": {"even": 1}}, 'help "even".'),
        ({"unknown_schedules": ["even"], "serial_shares": {"even": 0.1}}, "10% of its work holds"),
        ({"at_best_above": 1}, "costs that the scenario lacks"),
    ],
)
def test_tune_says_that_it_cannot_tell_where_it_tried_no_schedule(source, words):
    tuning = schedsim.tune(recorded(8, **source))
    assert (tuning.settings, tuning.advice) == ({}, [])
    assert str(tuning).startswith("This recording cannot tell")
    assert words in str(tuning)
