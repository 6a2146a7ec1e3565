"""Replace a file all at once or not at all."""

import os
import re
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` only when the block ends without an error.

    After a kill, Ctrl-C or a full disk the earlier file is whole. A link is followed, and the earlier
    file's permissions are kept. A ``private`` file is its owner's alone from its first byte. A device
    or a pipe, which cannot be replaced, is written directly.
    """
    given = Path(path)
    if is_stream(given):
        with given.open("ab") as stream:
            yield stream
        return
    target = given.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(13, "Permission denied", str(path))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as stream:
            if target.exists() and not private:
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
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
def locked(path: Path, exclusive: bool) -> Iterator[None]:
    """Wait for a lock on a file or folder, and hold it, where the system has such locks."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
