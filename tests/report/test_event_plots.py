import numpy as np
from matplotlib.figure import Figure

from tests.logs import STORY, classifier, log_of
from twisard import events
from twisard.report import plot_events
from twisard.report.event_plots import Trace


def test_the_blamed_columns_come_first_and_each_event_has_its_bar():
    log = log_of(STORY).assign(note="$x^$")
    found = events(classifier(), log, normal="ok")
    strip, *panels = plot_events(log, found, time="stamp", figure=Figure()).axes
    assert [ax.get_ylabel() for ax in panels] == ["noise", "flow", "heat", "volts"]
    assert [label.get_text() for label in strip.get_yticklabels()] == ["leak", "unknown", "hot"]
    bars = [path.get_extents().intervalx.tolist() for each in strip.collections for path in each.get_paths()]
    assert sorted(bars) == [[event.start, event.end] for event in found]
    assert strip.xaxis.get_major_formatter()(120, 0) == "120\n2024-03-01\n08:02:00"
    assert len(plot_events(log, [], columns="heat", figure=Figure()).axes) == 2


def test_a_long_log_takes_little_memory_and_keeps_its_spikes():
    values, trace = np.random.default_rng(0).normal(size=(100_000, 1)), Trace()
    values[77_777] = 50
    for chunk in np.split(values, [1, 3000, 3001, 50_000]):
        trace.add(chunk, None)
    low, high = trace.ranges["x0"] * [[1], [-1]]
    assert trace.width == 64 and high[77_777 // 64] == 50
    np.testing.assert_array_equal(low[:-1], values[: 64 * (len(low) - 1)].reshape(-1, 64).min(axis=1))
