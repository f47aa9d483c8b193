"""Passes that do nothing but check the data against their checksums."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan
from tdfe_xr.engine.checksums import PROBES, Sums
from tdfe_xr.engine.streams import MANY_SAMPLES, Part, Sides, Stream, filled
from tdfe_xr.messages import StaleFit


def verify(rows: Rows) -> None:
    """Refuse rows that changed since their checksums were taken, if they have any."""
    if (checksums := rows.checksums) is None or checksums.have_passed:
        return
    if rows.shape[1] <= MANY_SAMPLES:
        scan(rows.without_depth(), _ignore, label="Checking")
        return
    # Where samples are read one after another, the sums take two passes.
    stream, probes = Stream.of(rows.values), checksums.probes
    probed = stream.sweep(partial(_probed, probes), (PROBES + 1, 0), "Checking").features
    sums = stream.sweep(
        partial(summed, probed[:, :PROBES], probes.dtype), (0, PROBES + 1), "Checking"
    ).samples
    checksums.verify(Sums(sums, round(probed[:, PROBES].sum())), rows.shape[0])


@contextmanager
def verifying_on_error(rows: Rows) -> Iterator[None]:
    """A context for work on a few picked rows, which changed values can break before any pass sees them."""
    try:
        yield
    except StaleFit:
        raise
    except ValueError:
        verify(rows)
        raise


def _ignore(tile: Tile, out: Columns) -> None:
    return None


def _probed(probes: np.ndarray, part: Part) -> Sides:
    """Each feature on the probes, and a column that adds up to the missing values."""
    values, gaps = filled(part.values, probes.dtype)
    products = np.zeros((values.shape[0], PROBES + 1))
    products[:, :PROBES], products[0, PROBES] = values @ probes[part.samples], gaps
    return Sides(products, None)


def summed(probed: np.ndarray, dtype: np.dtype, part: Part) -> Sides:
    """`checksums.sums_of`, given each feature's products with the probes."""
    weights = np.insert(probed[part.features], 0, 1, axis=1).astype(dtype)
    return Sides(None, filled(part.values, dtype)[0].T @ weights)
