"""Choose between this process and the cluster that --scheduler names."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from twisard.cli.terminal import say


@contextmanager
def table_runner(scheduler: str | None, name: str) -> Iterator[Callable[..., Any]]:
    """The function of this name in `twisard.streaming`, or its namesake on the cluster."""
    if scheduler is None:
        yield getattr(import_module("twisard.streaming"), name)
        return
    try:
        function = getattr(import_module("twisard.distributed"), name)
    except ImportError as error:
        raise ValueError(f"--scheduler: {error}") from None
    from dask.distributed import Client, KilledWorker

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {scheduler!r} ({error})") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # it is the model, which is sent once
        if not client.nthreads():
            say(f"Waiting for a worker to join {scheduler}.")
        try:
            yield partial(function, client=client)
        except KilledWorker:
            raise ValueError("one task killed several workers in turn; they may need more memory") from None
        except CancelledError as error:
            raise ValueError(f"the scheduler at {scheduler} gave up the work ({error})") from None
