import pytest


@pytest.fixture
def write(tmp_path):
    """Write a file in which | stands for a tab."""

    def write(text, name="table.txt"):
        (tmp_path / name).write_text(text.replace("|", "\t"))
        return tmp_path / name

    return write
