"""Names with dots, in schemas whose own names may have dots too."""

import pyarrow as pa
import pytest

from daskops.columns.dotted_paths import find_path, no_such_column, unused_name

SCHEMA = pa.schema(
    {
        "jets": pa.list_(pa.struct({"pt": pa.float32(), "a.b": pa.int8()})),
        "jets.pt": pa.int8(),
        "x.y": pa.struct({"z": pa.int8()}),
    }
)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("jets.pt", ("jets.pt",)),
        ("jets.a.b", ("jets", "a.b")),
        ("x.y.z", ("x.y", "z")),
        ("jets.eta", None),
        ("x", None),
    ],
)
def test_a_whole_name_comes_before_a_field(name, path):
    assert find_path(SCHEMA, name) == path


def test_a_name_that_two_columns_have_is_refused():
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        find_path(pa.schema([("a", pa.int8())] * 2), "a")


def test_among_many_columns_the_nearest_are_suggested():
    message = no_such_column("muon_PT", [*map(str, range(100)), "Muon_pt"])
    assert "the nearest of the 101 columns are 'Muon_pt'," in message


def test_an_unused_name():
    assert unused_name("x", {"y"}) == "x" and unused_name("x", {"x", "x_"}) == "x__"
