"""What mypy, `help` and the manual say of the accessors."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tdfe_xr as tx
from tdfe_xr import accessors
from tdfe_xr.steps.optimize import Options, optimize_sd

ROOT = Path(__file__).parents[1]
CONTAINERS = ("ArrayAccessor", "TreeAccessor", "AnnDataAccessor")
CLASSES = [
    getattr(accessors, name)
    for name in (*CONTAINERS, "LevelsAccessor", "LevelsPlots", "Plots", "AnnDataPlots")
]

# A user's lines, each with the error that mypy must give, if any.
ON_EVERY_CONTAINER = {
    ".decompose(method='published', kind='logged')": None,
    ".optimize_sd(('group', 'a', 'b'), covariates='donor', sd='flattest')": None,
    ".table(selected_only=True)": None,
    ".select_contrasts({'b': ('group', 'b', 'a'), 'c': {'design': '~ c'}}, fdr=0.05)": None,
    ".pl.volcano(n=3)": None,
    ".decompose(method='publishd')": "arg-type",
    ".decompose(n_component=3)": "call-arg",
    ".optimize_sd('group', covariate='donor')": "call-arg",
    ".optimize_sd('group', sd='flatest')": "arg-type",
    ".select(frd=0.05)": "call-arg",
    ".table(selected=True)": "call-",
    ".pl.volcano(lable='symbol')": "call-",
    ".summary().no_such_method()": "attr-defined",
}
LINES = {f"{name}(data){call}": code for name in CONTAINERS for call, code in ON_EVERY_CONTAINER.items()} | {
    "AnnDataAccessor(data).table(key='other', selected_only=True)": None,
    "AnnDataAccessor(data).enrich('sets.gmt', key='other')": None,
    "AnnDataAccessor(data).pl.ma(key='other')": None,
    "AnnDataAccessor(data).table(key='other', selected=True)": "call-",
    "ArrayAccessor(data).table(key='other')": "call-arg",
    "ArrayAccessor(data).select_within('tissue', 'group', covariate='donor')": "call-arg",
    "LevelsAccessor(data).table(selected=True)": "call-arg",
    "LevelsAccessor(data).enrich('sets.gmt', direction='upward')": "arg-type",
}


def test_mypy_checks_a_users_script(tmp_path):
    head = ["from typing import Any", "from tdfe_xr.accessors import *", "data: Any"]
    (tmp_path / "script.py").write_text("\n".join([*head, *LINES]))
    options = [f"--config-file={ROOT / 'pyproject.toml'}", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, f"--cache-dir={os.devnull}", "script.py"]
    environment = {**os.environ, "MYPYPATH": str(Path(tx.__file__).parents[1])}
    report = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    errors = dict(re.findall(r"^script\.py:(\d+): error: .*\[([a-z-]+)\]$", report, re.MULTILINE))
    for number, (line, code) in enumerate(LINES.items(), len(head) + 1):
        found = errors.get(str(number))
        assert found is None if code is None else str(found).startswith(code), f"{line}\n{report}"


@pytest.mark.parametrize("accessor", CLASSES)
def test_help_shows_only_arguments_that_exist(accessor):
    for name, method in methods(accessor):
        signature = inspect.signature(method)
        assert signature.return_annotation is not signature.empty, name
        assert not {"args", "options", "self", "fit", "tree"} & set(signature.parameters), name
        section = re.search(r"Parameters\n-+\n(.*?)(\n\n|$)", inspect.getdoc(method), re.DOTALL)
        if section:
            documented = re.findall(r"\w+", " ".join(re.findall(r"^\S.*", section[1], re.MULTILINE)))
            assert set(documented) == set(signature.parameters), name


def methods(accessor):
    names = [name for name, _ in inspect.getmembers(accessor, inspect.isfunction) if not name.startswith("_")]
    assert names
    return [(name, getattr(accessor(None), name)) for name in names]


def test_an_anndata_shows_its_key():
    for name in ("table", "enrich", "optimize_sd", "select", "rank_genes_groups"):
        assert "key" in inspect.signature(getattr(accessors.AnnDataAccessor, name)).parameters
    assert "key" in inspect.signature(accessors.AnnDataPlots.volcano).parameters
    assert "key" not in inspect.signature(accessors.ArrayAccessor.table).parameters


def test_the_typed_options_are_those_of_optimize_sd():
    parameters = inspect.signature(optimize_sd).parameters.values()
    assert Options.__annotations__ == {p.name: p.annotation for p in parameters if p.kind == p.KEYWORD_ONLY}


@pytest.mark.parametrize(
    ("heading", "classes"),
    [
        ("`.tdfe` on xarray: the steps", ["ArrayAccessor"]),
        ("`.tdfe` on AnnData: the steps", ["AnnDataAccessor"]),
        ("`.tdfe` on xarray, AnnData or one layer", CONTAINERS),
        ("`.tdfe` on a tree", ["TreeAccessor"]),
        ("`.tdfe.pl`", ["Plots", "AnnDataPlots"]),
        ("`.tdfe.pl` on a collection", ["LevelsPlots"]),
    ],
)
def test_every_documented_method_exists(heading, classes):
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    page = page.replace("annotate_var", "annotate_genes").replace("project_layers", "project")
    names = re.findall(r"^::: .*\.(\w+)$", page.split(f"## {heading}\n")[1].split("\n## ")[0], re.MULTILINE)
    assert names
    for accessor in classes:
        assert set(names) <= set(dir(getattr(accessors, accessor))), accessor


def test_a_layer_acts_as_any_other_result():
    tree = tx.combine(tx.datasets.layers(600)).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()
    layer = tree["rna"]
    assert len(layer.tdfe.rank_genes_groups()["names"]) == layer.tested.sum()
    assert layer.tdfe.to_anndata().var["tdfe_selected"].sum() == layer.selected.sum()
