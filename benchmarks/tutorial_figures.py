"""Draw the tutorials' figures from their own code: python benchmarks/tutorial_figures.py [PAGE ...].

Each image in a page is the figure that the block of Python above it drew. What the blocks print is shown,
to check the text against.
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from common import DATA, HERE
from PIL import Image

TUTORIALS = (HERE.parent / "docs/tutorials").resolve()
PARTS = re.compile(r"^```python\n(.*?)^```|^!\[.*?\]\((.*?)\)", re.MULTILINE | re.DOTALL)


def draw(page):
    namespace = {}
    for block, image in PARTS.findall(page.read_text(encoding="utf-8")):
        if block:
            plt.close("all")
            exec(compile(block, str(page), "exec"), namespace)
        else:
            plt.savefig(path := page.parent / image, dpi=90, bbox_inches="tight")
            Image.open(path).convert("RGB").quantize(255).save(path, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    pd.set_option("display.width", 200, "display.max_columns", 12)
    with tempfile.TemporaryDirectory() as folder:
        for data in DATA.iterdir():
            Path(folder, data.name).symlink_to(data.resolve())
        with contextlib.chdir(folder):
            for page in [TUTORIALS / f"{name}.md" for name in sys.argv[1:]] or sorted(TUTORIALS.glob("*.md")):
                draw(page)
