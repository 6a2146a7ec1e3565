"""The model file and its state file, kept as a pair that matches.

The model file names its state by checksum. Two files can't be replaced at once, so the new state is first
written as ``NAME.state.new``. Replacing the model file then switches from the old pair to the new, and the
state is renamed last. After a kill between those steps, reading finds the state under either name.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from twisard.storage.atomic import atomic_write, is_stream, locked
from twisard.storage.container import Contents, is_model_file, read_model, read_stamp, serialize, write_model

_replacing: ContextVar[str | None] = ContextVar("replacing", default=None)
"""The checksum that the model file must still have when it is replaced."""


def state_path(path: str | os.PathLike[str]) -> Path:
    """Where the state of the model at ``path`` belongs: beside the file itself, if ``path`` is a link."""
    return Path(f"{Path(path).resolve() if Path(path).is_symlink() else path}.state")


def check_state_path(path: str | os.PathLike[str]) -> None:
    """Refuse to write a model whose state would replace some other file."""
    for target in _state_paths(path):
        if not is_model_file(target) and target.exists():
            raise ValueError(
                f"{target} is not a model's state, which belongs there; move it or choose another name"
            )


@contextmanager
def updating(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> Iterator[None]:
    """Guard a model's load, change and save, so that they can't overwrite another process's update."""
    same = Path(source).is_file() and Path(source).resolve() == Path(target).resolve()
    token = _replacing.set(_checksum_of(source) if same else None)
    try:
        yield
    finally:
        _replacing.reset(token)


def write_pair(path: str | os.PathLike[str], model: Contents, state: Contents, private: bool = False) -> None:
    """Write both files. To a device or a pipe, write the model alone.

    The state file is always its owner's alone, and the model file if it is ``private``.
    """
    content, checksum = serialize(state.header, state.arrays)
    header = model.header | {"state_checksum": checksum}
    if is_stream(Path(path)):
        write_model(path, header, model.arrays)
        return
    with locked(state_path(path).parent, exclusive=True):
        if _replacing.get() not in (None, _checksum_of(path)):
            raise ValueError(
                f"{path} was changed by another command meanwhile, and saving would undo that. "
                "Nothing was written: run this command again"
            )
        check_state_path(path)
        _settle(path)
        try:
            with atomic_write(path, private=private) as model_stream:
                model_stream.write(serialize(header, model.arrays)[0])
                with atomic_write(_state_paths(path)[1], private=True) as state_stream:
                    state_stream.write(content)
        finally:
            _settle(path)


def read_pair(path: str | os.PathLike[str], with_state: bool) -> tuple[Contents, Contents | str]:
    """The model file, and its state file or else the reason why there is none."""
    with locked(state_path(path).parent, exclusive=False):
        model = read_model(path)
        checksum = model.header.get("state_checksum")
        if checksum is None or not with_state:
            return model, "it was not loaded"
        found = find_state(path, checksum)
        try:
            state = read_model(found or state_path(path))
        except FileNotFoundError:
            return model, f"{state_path(path)} is not there. It was written beside the model file"
        except (OSError, ValueError) as error:
            return model, str(error)
    return model, state if state.checksum == checksum else f"{state_path(path)} belongs to another model"


def find_state(path: str | os.PathLike[str], checksum: str | None = None) -> Path | None:
    """The state file whose stated checksum matches the model at ``path``, if there is one."""
    checksum = checksum or (read_stamp(Path(path)) or ("", {}))[1].get("state_checksum")
    stamps = ((target, read_stamp(target)) for target in reversed(_state_paths(path)))
    return next((target for target, stamp in stamps if stamp and stamp[0] == checksum), None)


def _checksum_of(path: str | os.PathLike[str]) -> str | None:
    stamp = read_stamp(Path(path))
    return stamp and stamp[0]


def _state_paths(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    return state_path(path), Path(f"{state_path(path)}.new")


def _settle(path: str | os.PathLike[str]) -> None:
    """Rename a pending state file to its final name if it belongs to the model file, or else delete it."""
    final, new = _state_paths(path)
    if new.exists() and find_state(path) == new:
        new.replace(final)
    new.unlink(missing_ok=True)
