"""Sharing independent pieces of work between threads."""

import numbers
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

from twisard.parameters import option_name

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def count_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does (None is one thread, -1 all cores), up to the cores there are."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(
            f"{option_name('n_jobs', '--jobs')} must be a whole number other than 0, got {n_jobs!r}"
        )
    return _threads(int(n_jobs))


@cache  # Counting the cores that a container may use reads files.
def _threads(n_jobs: int) -> int:
    import joblib

    with joblib.parallel_config(backend="threading"):
        return min(joblib.effective_n_jobs(n_jobs), joblib.cpu_count())


def one_thread() -> AbstractContextManager[Any]:
    """Hold linear algebra to one thread, since it rounds differently on different numbers of them."""
    return cast(AbstractContextManager[Any], _thread_pools(len(sys.modules)).limit(limits=1))


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """Finding the libraries takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def spans(total: int, largest: int, threads: int = 1, smallest: int = 1) -> list[tuple[int, int]]:
    """Cut ``range(total)`` into nearly equal (start, stop) spans of at most ``largest`` elements.

    The number of spans is raised to a multiple of ``threads``, as far as each still has ``smallest``
    elements.
    """
    count = -(-total // largest)
    count = max(count, min(-(-count // threads) * threads, total // smallest))
    return [(total * index // count, total * (index + 1) // count) for index in range(count)]


def in_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece], threads: int) -> list[Result]:
    """Apply ``work`` to each piece and return the results in order.

    The pool lives for one call, so a forked child inherits no dead threads.
    """
    if threads == 1 or len(pieces) <= 1:
        return [work(piece) for piece in pieces]
    pool = ThreadPoolExecutor(min(threads, len(pieces)))
    try:
        return list(pool.map(work, pieces))
    finally:
        pool.shutdown(cancel_futures=True)
