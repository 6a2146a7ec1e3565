import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

from twisard import report

AWKWARD = ["<b>", "$x^$", r"a\$b$", "_first", "$1 to $2"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn_texts(figure):
    drawing = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg")
    return [node.text for node in ElementTree.fromstring(drawing.getvalue()).iterfind(".//{*}text")]


@pytest.mark.parametrize(
    "draw",
    [
        lambda: report.plot_confusion(np.eye(6), AWKWARD).figure,
        lambda: report.plot_oscr(dict.fromkeys(AWKWARD, ([0, 1], [0, 1]))).figure,
        lambda: report.plot_projection(np.arange(5), AWKWARD).figure,
        lambda: report.plot_prototypes(np.eye(5, 4), AWKWARD, (2, 2)),
    ],
)
def test_labels_are_drawn_as_typed(draw):
    assert set(AWKWARD) <= set(drawn_texts(draw()))


def test_control_characters_and_long_labels_leave_a_valid_picture():
    texts = drawn_texts(report.plot_confusion(np.eye(3), ["bell\a\nline", "x" * 500 + "end"]).figure)
    assert "bell  line" in texts
    assert "x" * 12 + "…" + "x" * 8 + "end" in texts


def test_matching_histograms_hold_shares_and_mark_thresholds():
    ax = report.plot_matching(
        [0.6, 1.0, 1.0, 0.2], [0.0, 0.1], {"$x^$": 0.2, "best": 0.6}, label="$x^$", bins=2
    )
    assert [patch.get_data().values.tolist() for patch in ax.patches[::2]] == [[0.25, 0.75], [1, 0]]
    assert [line.get_xdata()[0] for line in ax.lines] == [0.2, 0.6]
    assert {"$x^$", "0.20: $x^$"} <= set(drawn_texts(ax.figure))


def test_proximity_is_scaled_to_one_and_highest_where_the_score_is():
    ax = report.plot_proximity(lambda rows: 7 - np.hypot(*(rows - [3, 1]).T), [[0, 0], [4, 4]], grid=40)
    assert ax.collections[0].get_paths()[-1].vertices.mean(axis=0) == pytest.approx([3, 1], abs=0.1)


def test_prototypes_become_pictures_row_by_row():
    figure = report.plot_prototypes(np.arange(12).reshape(2, 6), ["a", "b"], (2, 3))
    assert figure.axes[1].images[0].get_array().tolist() == [[6, 7, 8], [9, 10, 11]]


def test_only_latent_bands_of_the_projection_are_shaded():
    ax = report.plot_projection([0, 1, 2, 3], None, np.round, known={0: "a", 2: "b", 3: "c"})
    [band] = ax.patches[1:]
    assert (band.get_x(), band.get_width()) == pytest.approx((0.5, 1), abs=0.01)


def test_a_p_value_equal_to_the_rate_counts_as_rejected():
    ax = report.plot_rejection_rates([0.05, 0.2, 0.5, 1.0], [0.0, 0.01, 0.02, 0.9], rate=0.05)
    assert [dot.get_offsets()[0].tolist() for dot in ax.collections] == [[0.05, 0.25], [0.05, 0.75]]
    assert ax.lines[1].get_ydata()[[0, -1]].tolist() == [0, 0.5]


def test_of_many_classes_the_most_confused_are_drawn_and_the_rest_pooled():
    counts = 10 * np.eye(151, dtype=int)
    counts[140, 7], counts[3, 150], counts[150, 20] = 30, 2, 1
    ax = report.plot_confusion(counts, np.arange(150), most=2)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["7", "140", "any of 148 others", "unknown"]
    expected = [[1, 0, 0, 0], [0.75, 0.25, 0, 0], [0, 0, 1480 / 1482, 2 / 1482], [0, 0, 1 / 11, 10 / 11]]
    assert ax.images[0].get_array().data == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: report.plot_confusion(np.eye(2), ["a", "b"]),
        lambda: report.plot_proximity(np.sum, np.eye(3)),
        lambda: report.plot_prototypes(np.eye(2), ["a", "b"], (3, 3)),
        lambda: report.plot_projection(np.eye(2)),
    ],
)
def test_a_wrong_shape_is_refused(draw):
    with pytest.raises(ValueError, match=r"\(\d, \d\)"):
        draw()
