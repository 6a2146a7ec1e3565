"""twisard serve and review"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twisard.cli import options
from twisard.cli.arguments import check_model_output, open_table, open_table_for
from twisard.cli.notes import describe_counts
from twisard.cli.terminal import progress, say
from twisard.io.rates import Rates
from twisard.server.settings import TOKEN_VARIABLE, Settings

if TYPE_CHECKING:
    from twisard.io.tables import Table
    from twisard.server.service import Service

Host = Annotated[
    str,
    options.option("ADDRESS", "The address to listen on. One that other machines can reach needs a token."),
]
Port = Annotated[
    int, typer.Option(min=0, max=65535, metavar="N", help="The port to listen on. 0 takes any free port.")
]
TokenFile = Annotated[
    Path | None,
    options.option("FILE", f"A file with the token that requests must send. Or set {TOKEN_VARIABLE}."),
]
QueueRows = Annotated[
    int,
    typer.Option(
        min=1, metavar="N", help="The most rows that wait for review. The oldest are dropped first."
    ),
]
CheckShare = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="The share of all rows that is drawn at random for a person to check.",
    ),
]


def serve(
    model: options.ModelArgument,
    review: Annotated[
        bool, typer.Option("--review", help="Keep the unknown rows, and serve a page for naming them.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only load and warm the model, which fills the caches, and exit.")
    ] = False,
    host: Host = Settings.host,
    port: Port = Settings.port,
    token_file: TokenFile = None,
    max_rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most rows in one request.")
    ] = Settings.max_rows,
    max_megabytes: Annotated[
        int, typer.Option(min=1, metavar="N", help="The largest size of one request.")
    ] = Settings.max_megabytes,
    max_megapixels: Annotated[
        int, typer.Option(min=1, metavar="N", help="The largest size of one photo.")
    ] = Settings.max_megapixels,
    allow_site: Annotated[
        list[str] | None,
        options.option(
            "ORIGIN", "Pages of this site, such as https://example.com, may call /recognize. Repeatable."
        ),
    ] = None,
    queue: options.QueueFile = None,
    queue_rows: QueueRows = Settings.queue_rows,
    check_share: CheckShare = Settings.check_share,
    false_reject_rate: options.FalseRejectRate = None,
    max_error_rate: options.MaxErrorRate = None,
    embedder: Annotated[
        list[str] | None, options.option("FOLDER", "Where the model's embedder is now. Also COLUMN=FOLDER.")
    ] = None,
    workers: Annotated[
        int,
        typer.Option(
            min=1,
            max=256,
            metavar="N",
            help="The number of processes that answer, such as one for each core.",
        ),
    ] = Settings.workers,
    jobs: options.Jobs = -1,
) -> None:
    """Answer rows over HTTP, at POST /recognize.

    A changed model file is picked up without a restart. No row is stored or logged, unless with --review.
    """
    if queue is not None and not review:
        raise ValueError("--queue is for the review page: pass --review too")
    settings = Settings(
        model,
        host,
        port,
        _token(token_file),
        max_rows,
        max_megabytes,
        max_megapixels,
        queue=_queue_path(model, queue) if review else None,
        queue_rows=queue_rows,
        check_share=check_share,
        false_reject_rate=false_reject_rate,
        max_error_rate=max_error_rate,
        allowed_sites=tuple(site.lower().rstrip("/") for site in allow_site or ()),
        embedder=options.Reading(embedder=embedder).embedder_parameter,
        jobs=jobs,
        workers=workers,
    )
    _require_extra()
    if check:
        from twisard.server.model_file import ModelFile

        (file := ModelFile(settings)).warm(file.served)
        say(f"Version {file.served.version} of {model} is ready to be served.")
    else:
        _run(settings, lambda _: None)


def review(
    model: options.ModelArgument,
    table: options.TableArgument,
    new: Annotated[
        bool, typer.Option("--new", help="Begin MODEL with no classes, from a table that has no labels.")
    ] = False,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: options.Text = None,
    images: options.Images = None,
    signals: options.Signals = None,
    window: options.Window = None,
    host: Host = Settings.host,
    port: Port = Settings.port,
    token_file: TokenFile = None,
    queue: options.QueueFile = None,
    queue_rows: QueueRows = Settings.queue_rows,
    check_share: CheckShare = Settings.check_share,
    false_reject_rate: options.FalseRejectRate = None,
    max_error_rate: options.MaxErrorRate = None,
    jobs: options.Jobs = -1,
    *,
    reading: options.Reading,
) -> None:
    """Look at a table's unknown rows in a browser, and name them.

    What you name there is learned and saved to MODEL at once, and can be undone. The options that
    choose columns are for --new.
    """
    given = {
        "ignore": ignore,
        "keep": keep,
        "categorical": categorical,
        "text": text,
        "images": images,
        "signals": signals,
    }
    roles = {name: columns for name, columns in given.items() if columns}
    if (roles or window is not None) and not new:
        raise ValueError("a model has its columns already: the options that choose them are for --new")

    def fill(service: Service) -> None:
        from twisard.server.traffic import queue_table

        assert service.review is not None
        served, traffic = service.file.served, service.traffic
        with progress("Predicting") as report:
            own = reading._replace(embedder=None)
            opened = begun or open_table_for(served.model, table, own, report, True)
            queue_table(opened, served, traffic, service.review.queue)
        embedding.close()  # The server's own rows must not pile up in the cache.
        say(describe_counts(traffic.n_rejected, traffic.n_doubtful, traffic.n_rows))
        if traffic.n_doubtful:
            say("Doubtful rows don't wait for review: `twisard predict` marks them.")
        if traffic.n_rejected > queue_rows:
            say(f"Only the last {queue_rows:,} distinct ones wait for review: see --queue-rows.")

    settings = Settings(
        model,
        host,
        port,
        _token(token_file),
        queue=_queue_path(model, queue),
        queue_rows=queue_rows,
        check_share=check_share,
        false_reject_rate=false_reject_rate,
        max_error_rate=max_error_rate,
        embedder=reading.embedder_parameter,
        jobs=jobs,
    )
    _require_extra()
    with ExitStack() as embedding:
        from twisard.embedding.cache import caching_vectors

        embedding.enter_context(caching_vectors())  # A new model's rows are read twice, and embedded once.
        begun = _begin_model(settings, table, roles, window, reading) if new else None
        _run(settings, fill)


def _begin_model(
    settings: Settings, table: str, columns: dict[str, Any], window: int | None, reading: options.Reading
) -> Table:
    """Save a model that has the table's columns and no classes, and return the table."""
    from twisard import OpenSetClassifier
    from twisard.io.frames import Roles
    from twisard.streaming.beginning import begin_without_labels

    check_model_output(settings.model, [table])
    if settings.model.exists():
        raise ValueError(
            f"{settings.model} exists already: leave out --new to go on with it, or choose another name"
        )
    roles = Roles(**columns)
    model = OpenSetClassifier(window=window, embedder=reading.embedder_parameter, n_jobs=settings.jobs)
    Rates(settings.false_reject_rate, settings.max_error_rate).set_on(model, settings.model)
    with progress("Reading") as report:
        opened = open_table(table, reading, roles.mentioned, report)
        begin_without_labels(model, opened, roles)
    model.save(settings.model)
    return opened


def _token(file: Path | None) -> str | None:
    """Read the token from a file or the environment.

    No option takes the token itself, since every user of a machine can read a command line.
    """
    token = os.environ.get(TOKEN_VARIABLE) if file is None else file.read_text("utf-8-sig", "replace")
    return None if token is None else token.strip()


def _queue_path(model: Path, given: Path | None) -> Path:
    from twisard.storage.queue import queue_path

    return given or queue_path(model)


def _require_extra() -> None:
    from twisard.embedding.libraries import require

    for module in ("fastapi", "uvicorn", "prometheus_client", "python_multipart", "PIL"):
        require(module, "serve", "serving")


def _run(settings: Settings, prepare: Callable[[Service], None]) -> None:
    """Open the port and the service, call ``prepare``, and serve until the process is stopped."""
    from twisard.server.app import address, listen, run
    from twisard.server.protocol import log
    from twisard.server.service import Service
    from twisard.server.workers import SharedFile, Workers

    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.host, settings.port))
        service = stack.enter_context(
            Service(settings, SharedFile(settings) if settings.workers > 1 else None)
        )
        prepare(service)
        workers = stack.enter_context(Workers(service, listener)) if settings.workers > 1 else None
        url = address(listener)
        say(f"Warming up at {url}. The first run on a machine compiles code, and takes longer.")
        own_token = "" if settings.token else f"?token={settings.review_token}"  # A given one is never shown.
        page = f"Review at {url}/{own_token}" if settings.queue else f"The API is described at {url}/docs"

        def begin() -> None:
            if workers:  # The kernels are compiled by now, so each only loads them.
                workers.start()
            say(f"Ready. {page} (Ctrl-C stops the server)")

        run(service, listener, begin, workers.stop if workers else lambda: None)
