"""The place of a file to hand over, checked before any work is spent."""

from pathlib import Path

from tdfe_xr.io.files import PathLike


def checked_path(path: PathLike, suffixes: tuple[str, ...], overwrite: bool) -> Path:
    """The path to write. Its suffix keeps a slip of the hand from replacing the data."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in suffixes:
        raise ValueError(f"The file's name must end in {suffixes[0]}, and it is {path}.")
    if target.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
    return target
