"""The server's figures, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from twisard.server.model_file import ModelFile
from twisard.server.review.queue import Queue
from twisard.server.traffic import Traffic

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
"""From one row of a table to a batch of photos."""


class Metrics(Collector):
    """Requests are timed as they end. All else is read when Prometheus asks."""

    def __init__(self, file: ModelFile, traffic: Traffic, queue: Queue | None) -> None:
        self._file, self._traffic, self._queue = file, traffic, queue
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._seconds = Histogram(
            "twisard_request_seconds",
            "Requests to /recognize, by HTTP status.",
            ["status"],
            registry=self._registry,
            buckets=_SECONDS,
        )

    def observe(self, status: int, seconds: float) -> None:
        self._seconds.labels(status).observe(seconds)

    def text(self) -> bytes:
        self._traffic.flush()
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        file, traffic, served = self._file, self._traffic, self._file.served
        yield CounterMetricFamily("twisard_rows", "Rows answered.", traffic.n_rows)
        yield CounterMetricFamily("twisard_rejected_rows", "Rows answered as unknown.", traffic.n_rejected)
        yield GaugeMetricFamily("twisard_rejected_share", "Of the recent rows.", traffic.rejected_share())
        yield CounterMetricFamily(
            "twisard_recording_failures", "Times that rows missed the monitor or queue.", traffic.n_failures
        )
        model = GaugeMetricFamily("twisard_model_info", "The model being served.", labels=["version"])
        model.add_metric([served.version], 1)
        yield model
        yield CounterMetricFamily("twisard_model_reloads", "Changed files picked up.", file.n_reloads)
        yield GaugeMetricFamily("twisard_model_stale", "1 while the file doesn't load.", bool(file.problem))
        if drift := traffic.drift(served):
            yield GaugeMetricFamily(
                "twisard_drifted", "1 once the monitor's alarm is raised.", drift["drifted"]
            )
            yield GaugeMetricFamily("twisard_drift_evidence", "The alarm is raised at 1.", drift["evidence"])
            moved = GaugeMetricFamily("twisard_drifted_column", "1 for each that moved.", labels=["column"])
            for column in drift["columns"]:
                moved.add_metric([column], 1)
            yield moved
        if self._queue is not None:
            yield GaugeMetricFamily("twisard_waiting_rows", "Rows that wait for review.", self._queue.count())
