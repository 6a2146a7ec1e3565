"""Connect to the cluster that --scheduler names."""

import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from twisard.cli.terminal import say


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """A client of the scheduler, with the cluster's failures as plain errors."""
    try:
        import twisard.distributed  # noqa: F401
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
            yield client
        except KilledWorker:
            raise ValueError("one task killed several workers in turn; they may need more memory") from None
        except CancelledError as error:
            raise ValueError(f"the scheduler at {scheduler} gave up the work ({error})") from None
