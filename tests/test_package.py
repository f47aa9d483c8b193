"""The package as a whole: its layers of imports, its examples and the code in its docs."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A module may import from its own room and from those to its left.
ROOMS = [
    ["schema", "messages"],
    ["engine"],
    ["methods"],
    ["steps"],
    ["adapters"],
    ["io"],
    ["genomics", "datasets"],
    ["downstream"],
    ["plotting"],
    ["report"],
    ["binding"],
    ["accessors"],
    ["__init__", "cli", "__main__"],
]
LEVELS = {room: level for level, rooms in enumerate(ROOMS) for room in rooms}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    for path in (ROOT / "tdfe_xr").rglob("*.py"):
        room = path.relative_to(ROOT / "tdfe_xr").parts[0].removesuffix(".py")
        for name in imported(path):
            package, _, rest = name.partition(".")
            if package == "tdfe_xr":
                assert LEVELS[rest.split(".")[0] or "__init__"] <= LEVELS[room], f"{path} imports {name}"
            elif LEVELS[room] <= LEVELS["methods"]:
                assert package not in ("xarray", "anndata", "pandas"), f"{path} imports {name}"


def test_no_folder_is_a_long_list():
    for marker in (ROOT / "tdfe_xr").rglob("__init__.py"):
        assert len(list(marker.parent.glob("[!_]*.py"))) <= 12, marker.parent


def test_importing_loads_nothing_heavy():
    code = "import sys, anndata, xarray; old = {*sys.modules}; import tdfe_xr; print(*{*sys.modules} - old)"
    added = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "tdfe_xr" in added
    assert not {
        "matplotlib",
        "jinja2",
        "itables",
        "tensorly",
        "scipy.stats",
        "dask.array",
        "distributed",
    } & set(added)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_examples_run(example, empty_folder, request, monkeypatch, capsys):
    folder = {"airway": "data/airway", "blood": "data"}.get(example.stem)
    arguments = [] if folder is None else [str(request.getfixturevalue("shared") / folder)]
    monkeypatch.setattr(sys, "argv", [str(example), *arguments])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))) if python_blocks(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_code_in_the_docs_runs(page, empty_folder, request):
    if page.parent.name == "tutorials":  # these read real data from the current folder
        for data in (request.getfixturevalue("shared") / "data").iterdir():
            (empty_folder / data.name).symlink_to(data.resolve())
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
    assert "tx" in namespace
