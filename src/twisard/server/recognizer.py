"""Answering rows: small requests together, and the others on threads."""

import asyncio
from concurrent.futures import Executor
from itertools import accumulate
from typing import Any, NamedTuple

from twisard.server.answers import Extras, to_answers
from twisard.server.model_file import Judged, Served
from twisard.server.requests import Row, Sent
from twisard.server.traffic import Traffic

Answers = list[dict[str, Any]]

_FEW_CELLS = 2048
"""Up to here, handing a request to a thread costs about as much as answering it."""
_MOST_TOGETHER = 64
"""Requests. A larger batch saves little more, and its first request waits for all."""


class _Waiting(NamedTuple):
    rows: list[Row]
    answers: "asyncio.Future[Answers]"


class Recognizer:
    """A call to the model costs about the same for one row as for dozens, so small requests share one.

    A batch closes when a turn of the event loop brings no more: no request waits on a timer.
    """

    def __init__(self, traffic: Traffic, threads: Executor) -> None:
        self._traffic, self._threads = traffic, threads
        self._batch: tuple[Served, list[_Waiting]] | None = None

    async def answer(self, served: Served, sent: Sent, extras: Extras) -> Answers:
        """The answer for each row. A bad one raises a CellError or a Refusal."""
        if not sent.rows:
            return []
        loop, columns = asyncio.get_running_loop(), served.columns
        if any(extras) or columns.schema.vectorizers or len(sent.rows) * len(columns.names) > _FEW_CELLS:
            return await loop.run_in_executor(self._threads, self._answer_alone, served, sent, extras)
        waiting = _Waiting(columns.check(sent.rows), loop.create_future())
        if self._batch is None or self._batch[0] is not served:
            self._batch = served, []
            loop.call_soon(self._close_batch, *self._batch, 0)
        self._batch[1].append(waiting)
        return await waiting.answers

    def _answer_alone(self, served: Served, sent: Sent, extras: Extras) -> Answers:
        answers = self._judge(served, served.columns.check(sent.rows), extras, sent.names)
        self._traffic.flush()  # Here, so that photos can't pile up faster than they are recorded.
        return answers

    def _close_batch(self, served: Served, batch: list[_Waiting], n_before: int) -> None:
        if n_before < len(batch) < _MOST_TOGETHER:
            asyncio.get_running_loop().call_soon(self._close_batch, served, batch, len(batch))
        else:
            self._batch = None
            self._answer_together(served, [each for each in batch if not each.answers.cancelled()])

    def _answer_together(self, served: Served, batch: list[_Waiting]) -> None:
        try:
            answers = self._judge(served, [row for waiting in batch for row in waiting.rows], Extras())
        except Exception as error:
            for waiting in batch:  # Each on its own, so that only the request at fault fails.
                if len(batch) == 1:
                    waiting.answers.set_exception(error)
                else:
                    self._answer_together(served, [waiting])
        else:
            for waiting, stop in zip(batch, accumulate(len(each.rows) for each in batch), strict=True):
                waiting.answers.set_result(answers[stop - len(waiting.rows) : stop])

    def _judge(
        self, served: Served, rows: list[Row], extras: Extras, names: list[str] | None = None
    ) -> Answers:
        bound = served.columns.bind(rows)
        decision = served.model.decide(bound)
        answers = to_answers(served.model, bound, decision, extras)
        source = None if names is None else names.__getitem__
        self._traffic.note(Judged(served, bound, decision, rows.__getitem__, source))
        return answers
