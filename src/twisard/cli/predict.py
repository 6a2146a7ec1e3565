"""twisard predict"""

import sys
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, cast

from twisard.cli import options
from twisard.cli.arguments import (
    as_estimator,
    check_table_output,
    connected,
    names_a_file,
    open_table_for,
    set_class_rates,
)
from twisard.cli.notes import describe_counts, far_exceeds_rate, note_alarms, note_rejections
from twisard.cli.terminal import progress, say
from twisard.io.rates import Rates

if TYPE_CHECKING:
    from twisard.estimators.base import Model
    from twisard.estimators.rejecting import RejectingModel
    from twisard.model.fitted import FittedModel


def predict(
    model: options.ModelArgument,
    table: options.TableArgument,
    output: options.TableOutput = None,
    false_reject_rate: options.FalseRejectRate = None,
    class_rate: options.ClassRate = None,
    max_error_rate: options.MaxErrorRate = None,
    false_discovery_rate: Annotated[
        float | None,
        options.option(
            "RATE", "Add a column `alarm`, in which on average at most this share of the alarms are false."
        ),
    ] = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    *,
    reading: options.Reading,
) -> None:
    """Give each row a known class or "unknown".

    Writes the input columns, then prediction, nearest (the best known class), p_value and confidence (the
    chance that nearest is right, if the row is known). With a bound on wrong answers, doubtful follows.
    A photo that cannot be read is named, and its row is unknown.
    """
    check_table_output(output, [model, table])
    if false_discovery_rate is not None and scheduler is not None:
        raise ValueError("--scheduler cannot be combined with --false-discovery-rate")
    alarms = None
    to_file = names_a_file(output)
    with progress("Predicting", bar=to_file or not sys.stdout.isatty()) as report:
        from twisard.model.calibration.fitted import Calibration
        from twisard.native.threads import count_threads
        from twisard.storage import files
        from twisard.streaming.predicting import DOUBTFUL, UNKNOWN, predict_table

        saved = files.read(model, with_state=False)
        saved.parameters.update(Rates(false_reject_rate, max_error_rate).parameters(saved.estimator, model))
        # The estimator is built only if needed: importing scikit-learn takes longer than most predictions.
        estimator = cache(partial(as_estimator, saved, model, jobs))
        plain = not (class_rate or reading.embedder) and scheduler is None and false_discovery_rate is None
        fitted: Model | FittedModel
        if plain and isinstance(saved.calibration, Calibration):
            with files.checking(model):
                fitted = saved.fitted(count_threads(jobs))
        else:
            fitted = estimator()
        if class_rate:
            set_class_rates(estimator(), class_rate)
        opened = open_table_for(fitted, table, reading, report, single_pass=false_discovery_rate is None)
        if false_discovery_rate is not None:
            from twisard.embedding.flaws import passing_over_damage
            from twisard.estimators.default import DefaultModel
            from twisard.streaming.alarms import alarm_table

            if not isinstance(fitted, DefaultModel):
                raise ValueError(f"--false-discovery-rate does not apply to a {type(fitted).__name__}")
            with passing_over_damage(warns=False):  # The second pass over the table names the photos.
                alarms = alarm_table(fitted, opened, output, false_discovery_rate)
            tally = alarms.tally
        elif scheduler is None:
            tally = predict_table(fitted, opened, output)
        else:
            with connected(scheduler) as client:
                from twisard import distributed

                tally = distributed.predict_table(estimator(), opened, output, client=client)
    rate = saved.parameters.get("false_reject_rate")
    if rate is not None and far_exceeds_rate(rate, tally[UNKNOWN], tally.total()):
        can_blame = len(saved.schema.columns) > 1 and saved.summaries is not None
        blamed = tally.count_top_columns(cast("RejectingModel", estimator())) if can_blame else None
        note_rejections(rate, tally[UNKNOWN] / tally.total(), blamed)
    if alarms is not None:
        note_alarms(alarms.n_alarms, alarms.fewest, *alarms.share)
    if to_file:
        say(f"{describe_counts(tally[UNKNOWN], tally[DOUBTFUL], tally.total())} Wrote {output}.")
