"""Plain or compressed files, opened so that every failure names the file."""

import io
import lzma
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

PathLike = str | os.PathLike[str]

LONGEST_LINE = 2**24  # bytes; a row of 500,000 samples at full precision is shorter
_CHUNK = 2**20


@contextmanager
def open_text(path: PathLike) -> Iterator[IO[str]]:
    """Open a file as UTF-8 text, without a byte-order mark and with every line ending as ``\\n``."""
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig")


@contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file as decompressed bytes."""
    from xopen import xopen

    expanded = os.path.expanduser(path)
    if not os.path.exists(expanded) or os.path.isdir(expanded):
        raise ValueError(f"There is no file {path}. Check the path.")
    try:
        with xopen(expanded, "rb", threads=0) as stream:
            yield io.BufferedReader(_ShortLines(stream, path), 2**16)
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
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

    def readall(self) -> bytes:
        # The inherited method reads 8 KiB at a time, and then holds everything twice.
        shutil.copyfileobj(self, whole := io.BytesIO(), _CHUNK)
        return whole.getvalue()


def not_utf8(path: PathLike) -> ValueError:
    """The error for a file whose bytes are not text."""
    return ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel, 'CSV UTF-8').")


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
