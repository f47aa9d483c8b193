"""Plain or compressed files, opened so that every failure names the file."""

import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any

PathLike = str | os.PathLike[str]


def open_text(path: PathLike) -> AbstractContextManager[IO[str]]:
    """Open a file as UTF-8 text, without a byte-order mark and with every line ending as ``\\n``."""
    return _open(path, mode="rt", encoding="utf-8-sig")


def open_bytes(path: PathLike) -> AbstractContextManager[IO[bytes]]:
    """Open a file as decompressed bytes."""
    return _open(path, mode="rb")


def not_utf8(path: PathLike) -> ValueError:
    """The error for a file whose bytes are not text."""
    return ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel, 'CSV UTF-8').")


def damaged(path: PathLike, cause: Any) -> ValueError:
    """The error for a file that cannot be read to its end."""
    return ValueError(f"{path} is cut short or damaged ({cause}). Download or copy it again.")


@contextmanager
def _open(path: PathLike, **options: Any) -> Iterator[Any]:
    from xopen import xopen

    if not os.path.exists(path) or os.path.isdir(path):
        raise ValueError(f"There is no file {path}. Check the path.")
    try:
        with xopen(path, threads=0, **options) as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    except Exception as error:
        if not _is_damage(error):
            raise
        raise damaged(path, error) from error


def _is_damage(error: Exception) -> bool:
    """Whether a decompressor raised this. A full disk, say, has an errno and is not the file's fault."""
    if type(error).__module__.split(".")[0] in ("isal", "zlib_ng", "igzip_lib", "gzip"):
        return True
    if type(error) is OSError:
        return error.errno is None
    return isinstance(error, EOFError | zlib.error | lzma.LZMAError)
