import re


def test_the_demo_rejects_digits_that_a_forest_must_name(run):
    shown = run("demo").out
    (ours, forest) = [
        tuple(map(int, pair)) for pair in re.findall(r"recognised (\d+)%.* rejected (\d+)%", shown)
    ]
    assert ours[0] >= 88 and ours[1] >= 60 and forest[1] == 0
    assert len(re.findall(r"^\d +(?:yes|no) ", shown, re.MULTILINE)) == 10
