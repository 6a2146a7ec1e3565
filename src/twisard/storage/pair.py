"""The model file and its state file, kept as a pair that matches.

The model file names its state by checksum. Two files can't be replaced at once, so the new state is first
written as ``NAME.state.new``. Replacing the model file then switches from the old pair to the new, and the
state is renamed last. After a kill between those steps, reading finds the state under either name.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from twisard.parameters import count, option_name
from twisard.storage.atomic import atomic_write, drafts_of, is_stream, locked, sync_folder
from twisard.storage.container import Contents, is_model_file, read_model, read_stamp, serialize, write_model

BEHIND = "behind"
"""The header's mark of a model that was saved ahead of its refresh."""
_replacing: ContextVar[tuple[str, dict[str, Any]] | None] = ContextVar("replacing", default=None)
"""The checksum and header that the model file must still have when it is replaced."""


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
    token = _replacing.set(read_stamp(Path(source)) if same else None)
    try:
        yield
    finally:
        _replacing.reset(token)


def write_pair(
    path: str | os.PathLike[str],
    model: Contents,
    state: Contents | None,
    private: bool = False,
    lessons: Collection[str] | None = None,
) -> str:
    """Write the model file and its state file, if it has a ``state``. To a device or a pipe, write the first.

    The state file is always its owner's alone, and the model file if it is ``private``. Any state of the
    model that is replaced goes with it. Unless ``lessons`` is None, a model with taught examples is replaced
    only if its latest lesson is among them. Returns the model file's checksum, unless it is a stream.
    """
    content, checksum = (None, "") if state is None else serialize(state.header, state.arrays)
    header = model.header | ({"state_checksum": checksum} if checksum else {})
    if is_stream(Path(path)):
        write_model(path, header, model.arrays)
        return ""
    model_content, model_checksum = serialize(header, model.arrays)
    with locked(Path(path)):
        if (expected := _replacing.get()) and not _is_unchanged(expected, read_stamp(Path(path))):
            raise ValueError(
                f"{path} was changed by another command meanwhile, and saving would undo that. "
                "Nothing was written: run this command again"
            )
        if content is not None:
            check_state_path(path)
        keeps_state = header.get("state_checksum", "") == _header_of(path).get("state_checksum")
        if lessons is not None and not keeps_state:
            check_taught_are_kept(path, lessons)
        tidy(path)
        final, new = _state_paths(path)
        try:
            with atomic_write(path, private=private) as model_stream:
                model_stream.write(model_content)
                if content is not None:
                    owned_like = final if final.exists() else Path(path)
                    with atomic_write(new, private=True, owned_like=owned_like) as state_stream:
                        state_stream.write(content)
            if content is None and is_state_file(final) and find_state(path) is None:
                final.unlink()
        finally:
            tidy(path)
    return model_checksum


def _is_unchanged(before: tuple[str, dict[str, Any]], now: tuple[str, dict[str, Any]] | None) -> bool:
    """Whether two stamps are of one file, or the later is only the refresh of the earlier."""
    if now is None or now[0] == before[0]:
        return now is not None
    derived = {BEHIND: None, "categories": None}
    return BEHIND in before[1] and before[1] | derived == now[1] | derived


def check_taught_are_kept(path: str | os.PathLike[str], lessons: Collection[str], advice: str = "") -> None:
    """Refuse to replace a model that people have taught, unless by one that has had its latest lesson."""
    if (found := taught_in(path)) and found[1] not in lessons:
        advice = advice or option_name("pass drop_taught=True", "delete it first")
        raise ValueError(
            f"{path} holds {found[0]}, which the new model would lose. Nothing was written: choose another "
            f"name, or {advice}"
        )


def taught_in(path: str | os.PathLike[str]) -> tuple[str, str] | None:
    """What people have taught the model at ``path``, in words, and its latest lesson. None if nothing."""
    state = find_state(path)
    match state and _header_of(state).get("taught"), _header_of(path).get("metadata"):
        case [int(n_taught), str(latest)], _:
            return count(n_taught, "taught example"), latest
        case None, {"reviewed": [*_, str(latest)]}:
            return "what was taught on the review page", latest
    return None


def _header_of(path: str | os.PathLike[str]) -> dict[str, Any]:
    return (read_stamp(Path(path)) or ("", {}))[1]


def is_state_header(header: dict[str, Any]) -> bool:
    return "kept_categories" in header and "estimator" not in header


def is_state_file(path: Path) -> bool:
    return is_state_header(_header_of(path))


def read_pair(path: str | os.PathLike[str], with_state: bool) -> tuple[Contents, Contents | str]:
    """The model file, and its state file or else the reason why there is none.

    No lock is taken, since the folder may be read-only. If the files change meanwhile, they are read again.
    """
    while True:
        before, model = signature(path), read_model(path)
        checksum = model.header.get("state_checksum")
        state = "it was not loaded" if checksum is None or not with_state else _read_state(path, checksum)
        if (
            isinstance(state, Contents)
            or not with_state
            or not Path(path).is_file()
            or before == signature(path)
        ):
            return model, state


def _read_state(path: str | os.PathLike[str], checksum: str) -> Contents | str:
    try:
        state = read_model(find_state(path, checksum) or state_path(path))
    except FileNotFoundError:
        return f"{state_path(path)} is not there. It was written beside the model file"
    except (OSError, ValueError) as error:
        return str(error)
    return state if state.checksum == checksum else f"{state_path(path)} belongs to another model"


def signature(path: str | os.PathLike[str]) -> list[tuple[int, ...] | None]:
    """File metadata that changes when the model or its state is written, replaced or made readable.

    Polling this works on any file system, which change notifications don't.
    """

    def of(file: Path) -> tuple[int, ...] | None:
        try:
            found = file.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    return [of(Path(path)), of(state_path(path))]


def find_state(path: str | os.PathLike[str], checksum: str | None = None) -> Path | None:
    """The state file whose stated checksum matches the model at ``path``, if there is one."""
    checksum = checksum or _header_of(path).get("state_checksum")
    stamps = ((target, read_stamp(target)) for target in reversed(_state_paths(path)))
    return next((target for target, stamp in stamps if stamp and stamp[0] == checksum), None)


def _state_paths(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    return state_path(path), Path(f"{state_path(path)}.new")


def tidy(path: str | os.PathLike[str]) -> None:
    """Clear up after a write, or after one that was killed. The caller must hold the lock.

    A pending state file gets its final name if it belongs to the model file. Otherwise it is deleted, and so
    are drafts, since both hold rows.
    """
    final, new = _state_paths(path)
    if new.exists() and find_state(path) == new:
        new.replace(final)
        sync_folder(final)
    for leftover in (*drafts_of(Path(path)), *drafts_of(new), *[new] * is_model_file(new)):
        leftover.unlink(missing_ok=True)
