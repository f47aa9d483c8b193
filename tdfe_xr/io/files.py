"""Files: opened, plain or compressed, so that every failure names them, and written whole or not at all."""

import io
import lzma
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

PathLike = str | os.PathLike[str]

LONGEST_LINE = 2**24  # bytes; a row of 500,000 samples at full precision is shorter
_CHUNK = 2**20


@contextmanager
def open_text(path: PathLike) -> Iterator[IO[str]]:
    """Open a file as UTF-8 text, without a byte-order mark. Lines keep their own endings."""
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig", newline="")


@contextmanager
def open_bytes(path: PathLike) -> Iterator[io.BufferedReader]:
    """Open a file as decompressed bytes."""
    expanded = os.path.expanduser(path)
    if not os.path.exists(expanded) or os.path.isdir(expanded):
        raise ValueError(f"There is no file {path}. Check the path.")
    try:
        with xopen(expanded, "rb", threads=0) as stream:
            yield io.BufferedReader(_ShortLines(stream, path), 2**16)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from error
    except Exception as error:
        if not _is_damage(error):
            raise
        raise damaged(path, error) from error


class _ShortLines(io.RawIOBase):
    """A stream that stops at an endless line, with which a small gzip file could fill the memory."""

    def __init__(self, stream: IO[bytes], path: PathLike) -> None:
        self._stream, self._path = stream, path
        self._line_length = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), _CHUNK))
        last_break = data.rfind(b"\n") if b"\n" in data else data.rfind(b"\r")
        self._line_length = len(data) - last_break - 1 + (self._line_length if last_break < 0 else 0)
        if self._line_length > LONGEST_LINE:
            raise ValueError(
                f"{self._path} has a line longer than the limit of {LONGEST_LINE >> 20} MiB. "
                "Check that it is a text table with one row a line."
            )
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def folder_beside(path: Path) -> Iterator[Path]:
    """A temporary folder next to a path.

    The system's own may be small, held in memory, on another file system or hidden from Dask workers.
    """
    folder = path.with_name(f".partial-{uuid.uuid4().hex[:8]}")
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(path: Path, move: Callable[[Path, Path], Any] = Path.replace) -> Iterator[Path]:
    """A place to write under the same name, from which the file moves to ``path`` if all goes well."""
    with folder_beside(path) as folder:
        yield folder / path.name
        move(folder / path.name, path)


def damaged(path: PathLike, cause: Any) -> ValueError:
    """The error for a file that cannot be read to its end."""
    return ValueError(f"{path} is cut short or damaged ({cause}). Download or copy it again.")


def _is_damage(error: Exception) -> bool:
    """Whether a decompressor raised this. A full disk, say, has an errno and is not the file's fault."""
    if type(error).__module__.split(".")[0] in ("isal", "zlib_ng", "igzip_lib", "gzip"):
        return True
    if type(error) is OSError:
        return error.errno is None
    return isinstance(error, EOFError | zlib.error | lzma.LZMAError)
