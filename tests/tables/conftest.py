import pytest

from besovnet.tables.reading import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, expected=("y",), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, expected, **options)

    return read
