"""twisard demo"""

from collections import Counter
from enum import StrEnum
from typing import Annotated

import typer

from twisard.cli import options
from twisard.cli.terminal import progress, show, show_table

_INK = " .:+#"
"""The characters that draw a digit's pixels, from blank to darkest."""


class Subject(StrEnum):
    DIGITS = "digits"
    TEXT = "text"
    SIGNALS = "signals"


def demo(
    subject: Annotated[
        Subject, typer.Argument(metavar="[digits|text|signals]", show_default=False)
    ] = Subject.DIGITS,
    seed: options.Seed = 0,
) -> None:
    """Teach six handwritten digits, then meet all ten. Or do so with messages, or with vibrations."""
    {Subject.DIGITS: _digits, Subject.TEXT: _messages, Subject.SIGNALS: _signals}[subject](seed)


def _signals(seed: int) -> None:
    with progress("Training"):
        from twisard.demo import SECONDS, run_signal_demo

        states, n_samples, events, reason = run_signal_demo(seed)

    show(
        f"A model was taught {n_samples:,} raw samples of a simulated pump's vibration: healthy and "
        "unbalanced."
    )
    show("Then it read this log. It had never met a worn bearing.")
    show()
    truth = [[at * SECONDS, (at + 1) * SECONDS, state] for at, state in enumerate(states)]
    show_table(["from second", "to second", "true state"], truth, left=3)
    show()
    show("Told that healthy is normal, it raised these events:" if events else "It raised no event.")
    show()
    rows = [
        [*(f"{time:.1f}" for time in (each.start_time, each.end_time)), each.label, f"{each.raised_time:.1f}"]
        for each in events
    ]
    show_table(["from second", "to second", "event", "raised at"], rows, left=4)
    if reason:
        show()
        show(f"Why it is unknown: {reason}.")
    show()
    show("On your own log: twisard fit LOG --label COLUMN --window 1000 -o model.twisard")


def _messages(seed: int) -> None:
    with progress("Training"):
        from twisard.demo import run_text_demo

        taught, new, groups = run_text_demo(seed)

    intents = sorted(set(taught["intent"]))
    show(f"A model was taught {len(intents)} intents from {len(taught)} support messages (model-labelled).")
    show(f"Then it met {len(new)} new messages, some of intents that it was never taught. The first of each:")
    show()
    show_table(
        ["answer", "message"], new.drop_duplicates("intent")[["answer", "text"]].to_numpy().tolist(), left=2
    )
    show()
    known = new["intent"].isin(intents)
    recognised, rejected = (
        (new["answer"] == new["intent"])[known].mean(),
        (new["answer"] == "unknown")[~known].mean(),
    )
    show(f"It recognised {recognised:.0%} of the taught kinds and rejected {rejected:.0%} of the others.")
    show("Among those that it rejected, it found:" if groups else "It found no group among those.")
    for line in (line for group in groups for line in group.lines()):
        show(line)
    show()
    show("On your own messages: twisard fit TABLE --label COLUMN -o model.twisard")


def _digits(seed: int) -> None:
    with progress("Training"):
        from twisard.demo import TAUGHT, run_demo

        n_training, images, truth, ours, forest = run_demo(seed)

    show(
        f"Two models were taught the digits {TAUGHT[0]} to {TAUGHT[-1]} from {n_training} handwritten images."
    )
    show(f"Then they met {len(truth)} new images of all ten digits. The first of each:")
    show()
    firsts = [truth.tolist().index(digit) for digit in range(10)]
    pictures = [
        ["".join(_INK[int(ink + 3) // 4] for ink in line[1:7]) for line in images[at]] for at in firsts
    ]
    for line in zip(*pictures, strict=True):
        show((" " * 8 + "".join(f"{part:^7}" for part in line)).rstrip())
    for name, answers in (("twisard", ours), ("forest", forest)):
        show(
            (
                f"{name:8}" + "".join(f"{answers[at] if answers[at] >= 0 else '?':^7}" for at in firsts)
            ).rstrip()
        )
    show()

    rows = []
    for digit in range(10):
        answers, guesses = ours[truth == digit], forest[truth == digit]
        right, unknown = (answers == digit).sum(), (answers == -1).sum()
        usual = Counter(guesses.tolist()).most_common(1)[0][0]
        counts = [len(answers), right, unknown, len(answers) - right - unknown, (guesses == digit).sum()]
        rows.append([digit, "yes" if digit in TAUGHT else "no", *counts, (guesses != digit).sum(), usual])
    header = [
        "digit",
        "taught",
        "images",
        "twisard: right",
        "unknown",
        "wrong",
        "forest: right",
        "wrong",
        "mostly",
    ]
    show_table(header, rows, left=2)

    known = truth <= TAUGHT[-1]
    show()
    for name, answers in (("twisard", ours), ("A random forest", forest)):
        recognised, rejected = (answers == truth)[known].mean(), (answers == -1)[~known].mean()
        show(
            f"{name} recognised {recognised:.0%} of taught digits and rejected {rejected:.0%} of the others."
        )
    show()
    show("On your own table: twisard fit TABLE --label COLUMN -o model.twisard")
