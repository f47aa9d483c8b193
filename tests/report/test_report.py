"""The report: what it holds, and how a browser shows it."""

import html
import json
import os
import re
import shutil
from importlib.metadata import version

import dask
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import gaussian, run, three_groups

import tdfe_xr as tx
from tdfe_xr.report import document, excerpt

B, CASE = ("group", "b", "a"), ("group", "case", "control")
GENE = "</script><img src=x onerror=document.title=1>&amp;$\\frac{$"
LEVEL, FILE = "<b id=bold>$\\b$</b>", "<i id=slanted>{{7}}.csv"


def tables(text, name):
    """Each table of that name, as its columns by title."""
    found = re.findall(rf'data-name="{name}".*?application/json">(.*?)</script>', text, re.DOTALL)
    contents = map(json.loads, found)
    return [
        {column["title"]: [row[at] for row in own["rows"]] for at, column in enumerate(own["columns"])}
        for own in contents
    ]


def written(result, folder, **options):
    result.tdfe.report(folder / "report.html", **options)
    return (folder / "report.html").read_text("utf-8")


@pytest.fixture
def without_pictures(monkeypatch):
    """Rendering takes most of the time. The plots are still built, and other tests render them."""
    monkeypatch.setattr(
        "matplotlib.backends.backend_agg.FigureCanvasAgg.draw",
        lambda self: setattr(self, "renderer", self.get_renderer()),
    )


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """A result with markup in a gene, a level, a gene set and a file's name, and its report."""
    folder, x = tmp_path_factory.mktemp("report"), gaussian(600, 4)
    x[0, 4:] += 20
    counts = x.to_pandas().rename(index={x.feature.values[0]: GENE})
    counts.to_csv(folder / "values.csv")
    sheet = folder / (FILE if os.name == "posix" else "sheet.csv")
    sheet.write_text("".join(f"{name},{'a' if at < 4 else LEVEL}\n" for at, name in enumerate(counts)))
    with pytest.warns(tx.TdfeWarning, match="no header"):
        x = tx.read_table(folder / "values.csv", samples=sheet)
    (column,) = set(x.coords) - {"feature", "sample"}
    fit = run(x, contrast=(column, LEVEL, "a"))
    written(fit, folder, gene_sets={LEVEL: counts.index[:12], "other": counts.index[100:200]})
    return fit, folder / "report.html", sheet.name


def test_a_report_has_the_results_numbers(marked_up):
    fit, path, sheet = marked_up
    text, expected = path.read_text("utf-8"), fit.tdfe.table()
    (features,), (sets,) = tables(text, "Features"), tables(text, "Gene sets")
    assert features["feature"] == list(expected.index) and sets["gene_set"] == [LEVEL, "other"]
    for name in ("effect", "effect_low", "padj", "mean_a", f"mean_{LEVEL}"):
        np.testing.assert_allclose(features[name], expected[name], rtol=1e-3)
    assert not any(raw in text for raw in ("<img src=x", "<b id", "<i id")) and not plt.get_fignums()
    for words in (f"{sheet} has no header", f"a (4); {LEVEL} (4)", f"NumPy {version('numpy')}", "Smyth 2004"):
        assert words in html.unescape(text)
    assert "McCarthy" not in text  # no threshold was tested


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on the path")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update disable-dev-shm-usage window-size=1400,1000"
    for flag in (flags + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)).split():
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_a_browser_searches_and_sorts_it_offline(marked_up, browser):
    from selenium.webdriver.support.wait import WebDriverWait

    fit, path, sheet = marked_up
    browser.get(path.as_uri())
    holder = browser.find_element("css selector", '[data-name="Features"]')

    def shows(ids):
        script = "return [...arguments[0].querySelectorAll('tbody td:first-child')].map(td => td.textContent)"
        WebDriverWait(browser, 20, 0.05).until(lambda _: browser.execute_script(script, holder) == list(ids))

    table = fit.tdfe.table()
    shows(table.index[:15])
    assert table.index[0] == GENE
    heading = holder.find_element("xpath", ".//th[.//span[text()='effect']]")
    for order in (table.effect.nsmallest(15), table.effect.nlargest(15)):
        heading.click()
        shows(order.index)
    search = holder.find_element("css selector", "input[type=search]")
    search.send_keys("<img onerror &amp;")
    shows([GENE])

    assert sheet in browser.find_element("id", "warnings").text and LEVEL in browser.title
    assert f"mean_{LEVEL}" in holder.find_element("css selector", "thead").get_attribute("textContent")
    assert not browser.find_elements("css selector", "#bold, #slanted, img[src=x]")
    assert browser.execute_script(
        "return document.images.length > 7 && [...document.images].every(i => i.naturalWidth)"
    )
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in urls if not url.startswith("data:")} == {path.as_uri()}


def test_a_collection_says_what_it_skipped(tmp_path, without_pictures, monkeypatch):
    monkeypatch.setattr(document, "_MOST_DRAWN", 1)
    asked = {"b": B, "c": ("group", "c", "a"), "thin": {"contrast": B, "within": {"donor": "d0"}}}
    with pytest.warns(tx.TdfeWarning, match="could not be tested"):
        fits = three_groups().tdfe.decompose().tdfe.select_contrasts(asked)
    text = written(fits, tmp_path, title="Two & one", max_rows=20)
    assert [own["feature"] for own in tables(text, "Features")] == [
        list(fit.tdfe.table().index[:20]) for fit in fits.values()
    ]
    for words in (
        "<h1>Two &amp; one",
        "could not be tested. The design",
        "The strongest 20 of 800",
        "Only the first 1",
    ):
        assert words in text
    assert len(tables(text, "Samples")) == 1


def test_a_tree_has_each_layer_and_the_gene_sets_of_those_with_genes(tmp_path, without_pictures):
    layers = {"rna": tx.datasets.counts(700), "sites": tx.datasets.methylation(700)}
    tree = run(tx.combine(layers), contrast=CASE)
    with pytest.warns(tx.TdfeWarning, match="no gene sets for 'sites'"):
        text = written(tree, tmp_path, gene_sets={"true": layers["rna"].symbol.values[layers["rna"].truth]})
    assert [len(tables(text, name)) for name in ("Samples", "Components", "Features", "Gene sets")] == [
        2,
        1,
        2,
        1,
    ]
    assert tables(text, "Gene sets")[0]["padj"][0] < 1e-6 and "has no gene sets for" in text


def test_an_anndata_reports_the_result_under_a_key_with_its_regions(tmp_path, without_pictures):
    adata = tx.datasets.methylation(1500).tdfe.to_anndata().tdfe.decompose(key_added="k")
    adata.tdfe.optimize_sd(CASE, key_added="k").tdfe.select(key_added="k")
    text = written(adata, tmp_path, key="k", regions=True)
    assert tables(text, "Regions")[0]["start"] == list(adata.tdfe.regions(key="k")["start"])
    assert "reads a site" in tables(text, "Samples")[0] and "Wedderburn 1974" in text


def test_long_lazy_data_are_read_once(tmp_path, without_pictures, monkeypatch):
    for module, name, value in (
        (document, "_LONG", 1000),
        (document, "_ROWS_OF_LONG", 50),
        (excerpt, "MOST_PLOTTED", 300),
        (excerpt, "_STRONGEST_PLOTTED", 100),
    ):
        monkeypatch.setattr(module, name, value)
    x, reads = gaussian(3000, 4).drop_vars("feature").chunk(feature=1000), []
    x.data = x.data.map_blocks(lambda block: (reads.append(1), block)[1], meta=np.empty((0, 0)))
    with dask.config.set(scheduler="threads"):
        fit = run(x, contrast=B)
        expected = fit.tdfe.table().head(50)
        reads.clear()
        text = written(fit, tmp_path)
    (features,) = tables(text, "Features")
    assert len(reads) == 3 and features["feature"] == list(expected.index)
    np.testing.assert_allclose(features["mean_b"], expected["mean_b"], rtol=1e-3)
    assert "The strongest 50 of 3,000" in text and "Of 3,000 features" in text


def test_bad_requests_leave_an_existing_file_as_it_is(marked_up, tmp_path):
    fit, path = marked_up[0], tmp_path / "report.html"
    path.write_text("old")
    refused = {
        "overwrite=True": lambda: fit.tdfe.report(path, overwrite=False),
        r"must end in \.html": lambda: fit.tdfe.report(tmp_path / "counts.csv"),
        r"Call \.tdfe\.select": lambda: fit.tdfe.optimize_sd(component=2).tdfe.report(path),
        "no feature annotation 'symbol'": lambda: fit.tdfe.report(path, label="symbol"),
        "No gene of the sets.*label=": lambda: fit.tdfe.report(path, gene_sets={"set": ["TP53"]}),
        "max_rows": lambda: fit.tdfe.report(path, max_rows=0),
        "stale": lambda: fit.assign(data=fit["data"] * 2).tdfe.report(path),
    }
    for message, call in refused.items():
        with pytest.raises((ValueError, FileExistsError), match=message):
            call()
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
