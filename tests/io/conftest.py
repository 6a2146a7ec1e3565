import pytest

from tests.io.reading import read_labelled
from twisard.io.frames import Roles
from twisard.io.parts import ReadOptions
from twisard.io.tables import Table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as t.csv, and read it as a training table."""

    def read(content, label="label", roles=None, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        roles = Roles(label, **(roles or {}))
        return read_labelled(Table(path, ReadOptions(**options), expected=roles.mentioned), roles)

    return read
