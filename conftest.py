import pytest

import tdfe_xr


@pytest.fixture(autouse=True, scope="session")
def names_in_doctests(doctest_namespace: dict[str, object]) -> None:
    doctest_namespace["tx"] = tdfe_xr
