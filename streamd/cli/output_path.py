"""Validation of the file that a command writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamd.errors import InputError


@contextmanager
def guard_output_path(output_path: Path, *other_paths: Path | None) -> Iterator[None]:
    """Check `output_path` before any work, and report write errors as InputError.

    The path must not be a directory or one of `other_paths`, which the command also uses.
    """
    if output_path.resolve() in [other_path.resolve() for other_path in other_paths if other_path]:
        raise InputError(
            f"{output_path} is given twice, and would be overwritten: choose another name"
        )
    if output_path.is_dir():
        raise InputError(f"{output_path} is a directory: give a file name")
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {output_path}: {error.strerror}") from None
