"""Text tables other than CSV: aligned columns, R's row names and ARFF."""

import numpy as np
import pytest

from twisard.io.parts import ReadOptions
from twisard.io.tables import Table


@pytest.fixture
def cells(tmp_path):
    def cells(text, expected=(), **options):
        (tmp_path / "t").write_text(text)
        return Table(tmp_path / "t", ReadOptions(**options), expected=expected).read().cells.to_pydict()

    return cells


@pytest.mark.parametrize(
    ("text", "last_row"),
    [
        ("  1.5   20  cat \n 11.5    3  dog \n", ["11.5", "3", "dog"]),
        ("A11 6 A34 1169\nA12 48 A32 5951\n", ["A12", "48", "A32", "5951"]),
        ("1.5\t2\t1\n2.5\t\t3\t1\n3.5\t4\t2\n4.5\t\t5\t2\n", ["4.5", "5", "2"]),
        (
            '18.0   8   307.0\t"chevy  nova, 4"\n15.0   8   ?\t"buick 320"\n' * 2,
            ["15.0", "8", "?", "buick 320"],
        ),
        ('"leaf size" "kind"\n1.5 "red oak"\n2.5 "elm"\n', ["2.5", "elm"]),
        ("size kind\n1.5 oak\n2.5 elm\n", ["2.5", "elm"]),
        ("# size age\n1.5 2\n2.5 3\n", ["2.5", "3"]),
    ],
)
def test_aligned_columns(cells, text, last_row):
    assert [column[-1] for column in cells(text).values()] == last_row


@pytest.mark.parametrize("header", ["", "remark\n", "first remark\n"])
@pytest.mark.parametrize(
    "template",
    [
        "{} kg",
        "  {} kg",
        "{} 234.5",
        "order {0} of 1{0} shipped",
        "{0} ft {0} in",
        "Ann{0} Lee{0}",
        "2024-01-1{} 12:00",
    ],
)
def test_one_column_of_sentences_or_amounts_is_not_split(cells, header, template):
    lines = [template.format(n) for n in range(1, 10)]
    assert len(cells(header + "\n".join(lines), header=bool(header))) == 1


def test_a_tab_separated_cell_keeps_its_spaces_and_gaps(cells):
    read = cells("a\tb\tnote\n1\t2\tred oak\n\t3\tbig red oak\n4\t5\told elm\n")
    assert read == {"a": ["1", "", "4"], "b": ["2", "3", "5"], "note": ["red oak", "big red oak", "old elm"]}


def test_a_ragged_aligned_row_is_named(cells):
    with pytest.raises(ValueError, match="line 32, column 'c': the row has 2 fields"):
        cells("a  b  c\n" + "1  2  3\n" * 30 + "1     3\n")


@pytest.mark.parametrize("expected", [(), ["kind"]])
@pytest.mark.parametrize("names", [["1", "2"], ["Mazda RX4", "Valiant"]])
@pytest.mark.parametrize("mark", ",\t ")
def test_row_names(cells, mark, names, expected):
    text = f'"size","kind"\n"{names[0]}",1.5,"oak"\n"{names[1]}",2.5,"elm"\n'.replace(",", mark)
    assert cells(text, expected) == {"": names, "size": ["1.5", "2.5"], "kind": ["oak", "elm"]}


def test_a_title_is_not_a_short_header(cells):
    assert cells("Trees,north wood\nname,size,kind\nA,1.5,oak\nB,2.5,elm\n").keys() == {
        "name",
        "size",
        "kind",
    }


ARFF = r"""% A comment, with commas
@Relation	the trees
@attribute 'leaf size'	INTEGER [0, 9] % per cent
@attribute grade{ 1,2, 'top, 5%' }
@attribute seen date "yyyy-MM-dd"
@attribute note string

@data
% line 9
1.5, 2, 2024-01-31, 'it\'s' % why
?,'top, 5%',?,"x"
{2 2024-02-01, 3 y}
"""


def test_arff(cells, read):
    assert cells(ARFF) == {
        "leaf size": [1.5, None, 0],
        "grade": ["2", "top, 5%", "1"],
        "seen": ["2024-01-31", None, "2024-02-01"],
        "note": ["it's", "x", "y"],
    }
    X = read(ARFF.replace("'top, 5%',?", "1,?"), "note", {"keep": ["seen"]}).X
    assert [dtype.kind for dtype in X.dtypes] == ["f", "O", "M"]
    np.testing.assert_array_equal(X["grade"], ["2", "1", "1"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5, 2,", "1.5,", "line 10: the row does not have one value"),
        ("1.5, 2,", "tall, 2,", "line 10: .* is not a number"),
        ("1.5, 2,", "1.5, 3,", "line 10: .* not among those"),
        ('"x"', '"x', "line 11: this is not valid ARFF"),
        ('"x"', r'"\q"', "line 11: this is not valid ARFF"),
        ('"x"', "?", "line 11, column 'note': the label is empty"),
        ("note string", "note relational", "line 6: an attribute must be"),
        ("1,2,", "a," * 60 + "b c,", "line 4: an attribute must be"),
        ("@data", "", "line 12: this is not valid ARFF"),
    ],
)
def test_faults_in_arff_are_named_with_their_line(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(ARFF.replace(old, new), "note")
