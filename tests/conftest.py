import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference results; tests that need it skip without it."""
    folder = Path(os.environ.get("TDFE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("set TDFE_SHARED to the folder of public data")
    return folder


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
