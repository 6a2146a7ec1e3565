"""Replace a file all at once or not at all."""

import glob
import hashlib
import os
import re
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

_NAME_LENGTH = 40
"""How much of a file's name goes into those of its draft and its lock, which must stay within 255 bytes."""
_POLL_SECONDS = 0.01
"""How often a lock is tried. It is short beside the time that writing a model takes."""


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], *, private: bool = False, owned_like: Path | None = None
) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` only when the block ends without an error.

    After a kill, Ctrl-C or a full disk the earlier file is whole. A link is followed. The earlier file's
    permissions are kept, and so is its owner, or that of the file ``owned_like``. A ``private`` file is its
    owner's alone from its first byte. A device or a pipe, which cannot be replaced, is written directly.
    """
    given = Path(path)
    if is_stream(given):
        with given.open("ab") as stream:
            yield stream
        return
    target = given.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(13, "Permission denied", str(path))
    draft = target.with_name(f".{_short_name(target)}.{secrets.token_hex(4)}.tmp")
    try:
        with _reported_as(path, draft):
            with open(draft, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as stream:
                _give_to_owner(draft, owned_like or target)
                if target.exists() and not private:
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        sync_folder(target)
    finally:
        if draft.exists():
            draft.unlink()


def is_stream(path: Path) -> bool:
    """Whether ``path`` is a device or a pipe, or one of this process's open files."""
    return path.exists() and (
        not path.is_file() or bool(re.fullmatch(r"/dev/(std(in|out|err)|fd/\d+)", str(path)))
    )


def check_output(output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    target = Path(output)
    if target.is_dir():
        raise ValueError(f"{output} is a folder; give a file name for the output")
    if not target.resolve().parent.is_dir():
        raise ValueError(f"cannot write {output}: its folder does not exist")
    for source in map(Path, inputs):
        if source.is_dir() and source.resolve() in target.resolve().parents:
            raise ValueError(f"the output {output} is inside the input folder {source}; choose another place")
        if target.is_file() and source.exists() and target.samefile(source):
            raise ValueError(f"the output {output} would replace the input {source}; choose another name")


@contextmanager
def locked(path: Path, wait: bool = True, private: bool = False) -> Iterator[None]:
    """Keep other processes from changing the file at ``path``, by a lock on a hidden file beside it.

    Without ``wait``, a TimeoutError says that another process has the lock. The lock of a ``private`` file
    is private too.
    """
    from filelock import FileLock

    name = path.resolve().with_name(f".{_short_name(path.resolve())}.lock")
    with ExitStack() as stack:
        with _reported_as(path, name):
            stack.enter_context(FileLock(name, -1 if wait else 0).acquire(poll_interval=_POLL_SECONDS))
        try:
            with suppress(OSError):  # Whoever may change the file must be able to take over the lock.
                name.chmod(0o600 if private else 0o666)
            _give_to_owner(name, path)
            yield
        finally:
            with suppress(OSError):  # A process that is waiting notices this, and makes a new file.
                name.unlink()


def drafts_of(path: Path) -> list[Path]:
    """The temporary files that kills may have left while ``path`` was written."""
    target, token = path.resolve(), "[0-9a-f]" * 8
    names = {_short_name(target), target.name[:_NAME_LENGTH]}  # The second is how version 0.2.0 began them.
    return [draft for name in names for draft in target.parent.glob(f".{glob.escape(name)}.{token}.tmp")]


def _give_to_owner(path: Path, like: Path) -> None:
    """Give a new file the owner and group of another, if that exists. Only root may give a file away."""
    with suppress(OSError, AttributeError):  # Windows has no owners to set.
        os.chown(path, like.stat().st_uid, like.stat().st_gid, follow_symlinks=False)


def _short_name(path: Path) -> str:
    """A file's name or, if that is long, its beginning and a hash of all of it."""
    if len(path.name) <= _NAME_LENGTH:
        return path.name
    return f"{path.name[:_NAME_LENGTH]}~{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}"


def sync_folder(path: Path) -> None:
    """Make the renaming of a file last through a power cut, where the system allows it."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(path.parent, os.O_RDONLY))
        os.fsync(descriptor)


@contextmanager
def _reported_as(path: str | os.PathLike[str], helper: Path) -> Iterator[None]:
    """Name ``path`` in an error that is about no file, or about a ``helper`` that the user doesn't know."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(helper)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
