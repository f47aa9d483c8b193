"""What a section of the report holds. Each block is shown by the template's macro of its ``kind``."""

import base64
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 130
_CSS_PIXELS = 88  # to an inch of a figure
_LONGEST_CELL = 1000


@dataclass
class Text:
    kind: ClassVar[str] = "text"
    text: str


@dataclass
class Facts:
    kind: ClassVar[str] = "facts"
    lines: Mapping[str, str]


@dataclass
class Picture:
    kind: ClassVar[str] = "picture"
    png: str
    width: int
    caption: str


@dataclass
class Table:
    """``content`` has the columns' titles and types, and the rows, as JSON can hold them."""

    kind: ClassVar[str] = "table"
    heading: str
    caption: str
    content: dict[str, Any]


Block = Text | Facts | Picture | Table


@dataclass
class Section:
    heading: str
    blocks: list[Block] = field(default_factory=list)


def page(draw: Callable[["Figure"], Any], size: tuple[float, float], caption: str) -> Picture:
    """A figure as a picture. It never meets pyplot, so no window opens and a notebook shows nothing."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    figure = Figure(size, _DPI, layout="constrained", facecolor="white")
    surface, stream = FigureCanvasAgg(figure), io.BytesIO()
    draw(figure)
    surface.draw()
    image = Image.fromarray(np.asarray(surface.buffer_rgba())).convert("RGB")
    image.save(stream, "png", compress_level=4)
    return Picture(base64.b64encode(stream.getvalue()).decode(), round(size[0] * _CSS_PIXELS), caption)


def picture(draw: Callable[..., Any], caption: str, size: tuple[float, float] = (6.2, 4.4)) -> Picture:
    """`page` for a plot on the axes that it takes as ``ax``."""
    return page(lambda figure: draw(ax=figure.subplots()), size, caption)


def table(heading: str, caption: str, frame: pd.DataFrame) -> Table:
    """A table that can be searched and sorted. Its index is not shown."""
    columns = [_column(column) for _, column in frame.items()]
    titles = [{"title": str(name), "type": kind} for name, (kind, _) in zip(frame, columns, strict=True)]
    return Table(
        heading, caption, {"columns": titles, "rows": list(zip(*(c for _, c in columns), strict=True))}
    )


def _column(column: pd.Series) -> tuple[str, list[Any]]:
    if pd.api.types.is_bool_dtype(column):
        column = column.map({True: "yes", False: "no"})
    elif pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(float, na_value=np.nan)
        known = np.isfinite(numbers)
        is_whole = bool((numbers[known] % 1 == 0).all())
        cells = [
            None if not has else int(number) if is_whole else float(f"{number:.4g}")
            for number, has in zip(numbers.tolist(), known.tolist(), strict=True)
        ]
        return "whole" if is_whole else "number", cells
    texts = (str(cell) if has else "" for cell, has in zip(column, column.notna(), strict=True))
    return "text", [text[:_LONGEST_CELL] + "…" * (len(text) > _LONGEST_CELL) for text in texts]
