"""A store's arrays, read chunk by chunk with every chunk checked first.

Zarr reads a missing chunk as fill values, and Blosc can crash the process on one that was cut short.
So the chunks, which hold whole rows, are decoded here, as the Zarr v2 specification lays them out.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.io.store import encoding

_BLOSC_SIZE = slice(12, 16)  # where a Blosc header states the length of the whole chunk


class DamagedStore(ValueError):
    """Arguments: the store, and what is wrong with it."""

    def __str__(self) -> str:
        return (
            f"The store {self.args[0]} is damaged: {self.args[1]}. Restore it from a copy, or save it again."
        )


def read_json(root: Path, file: Path) -> dict[str, Any]:
    """One of a store's metadata files."""
    with _reading(root, file):
        return dict(json.loads(file.read_bytes()))


@contextmanager
def _reading(root: Path, file: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamagedStore(root, f"{file.relative_to(root)} is missing") from None
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        raise DamagedStore(root, f"{file.relative_to(root)} was cut short or changed") from error


def consolidate(root: Path) -> None:
    """Gather every group's and array's metadata into the one file that xarray reads first."""
    files = sorted(file for file in root.rglob(".z*") if file.name in (".zgroup", ".zarray", ".zattrs"))
    metadata = {file.relative_to(root).as_posix(): read_json(root, file) for file in files}
    (root / ".zmetadata").write_text(json.dumps({"metadata": metadata, "zarr_consolidated_format": 1}))


def seal(root: Path) -> None:
    """Note the length and the checksum of every chunk, in a file beside each array's chunks."""
    for folder in [file.parent for file in root.rglob(".zarray")]:
        files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
        marks = in_threads(lambda file: _mark(file.read_bytes()), files)
        listed = {file.name: mark for file, mark in zip(files, marks, strict=True)}
        (folder / schema.CHUNK_LIST).write_text(json.dumps(listed))


def _mark(content: bytes) -> list[int]:
    import google_crc32c

    return [len(content), google_crc32c.value(content)]


class StoredArray:
    """A stored variable. It refuses to read what is damaged, or what a later save has put in its place.

    A store of version 1 is not ``sealed``: it lists no chunks, and leaves out those that are blank.
    """

    def __init__(self, root: Path, folder: Path, entry: dict[str, Any], sealed: bool) -> None:
        self.root, self.folder, self.entry, self.sealed = root, folder, entry, sealed
        self.layout, attrs = (read_json(root, folder / name) for name in (".zarray", ".zattrs"))
        with _reading(root, folder):
            self.token = attrs[schema.TOKEN]
            self.shape, self.chunks = tuple(self.layout["shape"]), tuple(self.layout["chunks"])
            # Some versions of xarray write booleans as bytes, and say so in an attribute.
            self.stored_dtype = np.dtype(attrs.get("dtype", self.layout["dtype"]))
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))
        is_plain = entry["codec"] == encoding.PLAIN
        self.dtype = self.stored_dtype if is_plain else np.dtype(entry.get("dtype", object))
        self.n_chunks = 0 if not self.size else -(-self.shape[0] // self.chunks[0]) if self.shape else 1
        self.blank: set[Path] = set()

    def absent_chunks(self) -> list[Path]:
        """The chunks without a file, as version 1 may have. Other gaps are refused now, not in mid-pass."""
        files, listed = list(map(self._file, range(self.n_chunks))), self._listed()
        if listed is None:
            return [file for file in files if not file.exists()]
        for file in files:
            with _reading(self.root, file):
                if file.stat().st_size != listed[file.name][0]:
                    raise ValueError("wrong length")
        return []

    def __getitem__(self, key: Any) -> np.ndarray:
        attrs = self.folder / ".zattrs"
        if not attrs.exists() or read_json(self.root, attrs).get(schema.TOKEN) != self.token:
            raise ValueError(f"{self.folder} was replaced or removed after it was opened. Load it again.")
        listed = self._listed()
        if not self.shape:
            return encoding.decode(self._chunk(0, listed), self.entry)
        first, *rest = key if isinstance(key, tuple) and key else (slice(None),)
        rows = range(self.shape[0])[first]
        span = rows if isinstance(rows, range) else range(rows, rows + 1)
        if not span or not self.size:
            values = np.empty((len(span), *self.shape[1:]), self.stored_dtype)
        else:
            low, high = sorted(row // self.chunks[0] for row in (span[0], span[-1]))
            parts = [self._chunk(number, listed) for number in range(low, high + 1)]
            values = np.concatenate(parts) if parts[1:] else parts[0]
            values = values[span[0] - low * self.chunks[0] :: span.step][: len(span)]
        values = encoding.decode(values, self.entry)
        return values[(slice(None) if isinstance(rows, range) else 0, *rest)]

    def _file(self, number: int) -> Path:
        return self.folder / ".".join([str(number), *"0" * (self.ndim - 1)])

    def _listed(self) -> dict[str, Any] | None:
        file = self.folder / schema.CHUNK_LIST
        return read_json(self.root, file) if self.sealed or file.exists() else None

    def _chunk(self, number: int, listed: dict[str, Any] | None) -> np.ndarray:
        from numcodecs import VLenUTF8, get_codec

        file, compressor = self._file(number), self.layout["compressor"]
        if file in self.blank:
            fill = {"f": np.nan, "O": "", "U": "", "S": ""}.get(self.stored_dtype.kind, 0)
            return np.full(self.chunks, fill, self.stored_dtype)
        with _reading(self.root, file):
            content = file.read_bytes()
            if listed is not None and _mark(content) != listed[file.name]:
                raise ValueError("wrong checksum")
            stated = max(int.from_bytes(content[_BLOSC_SIZE], "little"), _BLOSC_SIZE.stop)
            if compressor["id"] == "blosc" and stated != len(content):
                raise ValueError("wrong length")
            if self.stored_dtype.kind == "O":
                values = VLenUTF8().decode(get_codec(compressor).decode(content))
            else:
                values = np.empty(int(np.prod(self.chunks)), self.stored_dtype)
                get_codec(compressor).decode(content, values.view(np.uint8))
            return values.reshape(self.chunks, order=self.layout["order"])
