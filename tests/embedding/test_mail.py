"""What is read of a message. The messages are model-labelled."""

import numpy as np
import pytest

from twisard.embedding.boilerplate import find_boilerplate, without_boilerplate
from twisard.embedding.mail import senders_part

ASKED = "My card was declined twice."
OLD = "Your parcel is on its way."
WROTE = "On Mon, 3 Jun 2024 at 09:12, Help Desk <help@example.com> wrote:"
HEADER = "From: Help Desk <help@example.com>\nSent: Monday, 3 June 2024 09:12\nTo: Alex\nSubject: Parcel\n"
CARD = "Alex Example\nOffice manager, Example Trading Ltd\nTel +44 20 7946 0000"
MAILS = {
    "standard signature": f"{ASKED}\n\n-- \n{CARD}\nWe sell the finest teas in town.",
    "trimmed mark": f"{ASKED}\n--\n{CARD}",
    "closing": f"Dear Support Team,\n\n{ASKED}\n\nKind regards,\n{CARD}",
    "closing with a name": f"Hi,\r\n{ASKED}\r\nThanks, Alex",
    "closing in German": f"Guten Tag,\n{ASKED}\nMit freundlichen Grüßen\nAlex Beispiel\nMusterstraße 1",
    "card alone": f"{ASKED}\n\n{CARD}",
    "phone": f"{ASKED}\n\nSent from my iPhone",
    "disclaimer": f"{ASKED}\n\nBest,\nAlex\n\nThis email and any files are confidential. "
    "If you are\nnot its addressee, delete it.",
    "quote": f"{ASKED}\n\n{WROTE}\n> {OLD}\n>> {OLD}",
    "wrapped attribution": f"{ASKED}\n\nOn Mon, Jun 3, 2024 at 9:12 AM Help Desk <\n"
    f"help@example.com> wrote:\n\n> {OLD}",
    "quote without marks": f"{ASKED}\n\n{WROTE}\n{OLD}",
    "answer below": f"{WROTE}\n> {OLD}\n\n{ASKED}\n\nCheers\nAlex",
    "German quote": f"{ASKED}\n\nAm 03.06.2024 um 09:12 schrieb Hilfe <hilfe@example.com>:\n> {OLD}",
    "French quote": f"{ASKED}\n\nLe 3 juin 2024 à 09:12, Aide <aide@example.com> a écrit :\n{OLD}",
    "Outlook": f"{ASKED}\n\n________________________________\n{HEADER}\n{OLD}",
    "original message": f"{ASKED}\n\n-----Original Message-----\n{HEADER}\n{OLD}",
    "on one line": f"{ASKED} Sent from my iPhone {WROTE} > {OLD}",
    "on one line, unmarked": f"{ASKED} {WROTE} {OLD}",
    "Outlook on one line": f"{ASKED} {HEADER.replace(chr(10), ' ')}{OLD}",
    "HTML": f"<html><head><style>p {{}}</style></head><p>{ASKED}</p>"
    f"<div>{WROTE}</div><blockquote>{OLD}</blockquote></html>",
    "HTML signature": f"<div>{ASKED}<br><br>-- <br>Alex Example<br>Tea &amp; Co</div>",
}


@pytest.mark.parametrize("kind", MAILS)
def test_only_the_senders_words_are_read(kind):
    assert senders_part(MAILS[kind]) == ASKED


@pytest.mark.parametrize(
    ("mail", "expected"),
    [
        (f"> {OLD}\nIt never came.\n> {OLD}\n{ASKED}", f"It never came.\n{ASKED}"),
        (
            f"See below\n\n---------- Forwarded message ---------\n{HEADER}\n{ASKED}",
            f"See below\nParcel\n{ASKED}",
        ),
        (f"{HEADER}\n{ASKED}", f"Parcel\n{ASKED}"),
        (f"{ASKED}\nThanks,\nAlex\nAlso, please close my account", f"{ASKED}\nAlso, please close my account"),
        (f"{ASKED}\n-- \nAlex\n\nP.S. Send a new one", f"{ASKED}\nP.S. Send a new one"),
    ],
    ids=["between quotes", "forwarded", "own header", "afterthought", "postscript"],
)
def test_all_of_the_senders_words_are_read(mail, expected):
    assert senders_part(mail) == expected


@pytest.mark.parametrize(
    "text",
    [
        "> 5 days and still no parcel",
        "> all of this\n> is quoted",
        "Thanks\nI also need a new card",
        "I have two questions.\n\nThanks\nCancel my card",
        "Hello, my card is lost\nplease help",
        "Book this trip\nFrom: Leeds\nTo: York\nDate: Monday",
        "It is wrong.\nIn 2024 you wrote: no fees. Why was I charged?",
        "It is wrong. On 3 June at 10:15 you wrote: no fees. Why was I charged?",
        "On 3 June I wrote to you\nand had no answer",
        "<div> is not closed by the editor",
        "SELECT 1\n--\nwhy does this fail",
        "The photo was sent from my iPhone and won't open",
    ],
)
def test_a_text_that_only_looks_like_mail_is_left_whole(text):
    assert senders_part(text) == text


FORM, TEMPLATE = "This came through the web form.", "The payment was refused by the bank."


def test_boilerplate_is_what_all_classes_share():
    classes = np.arange(30) % 3
    texts = [f"{FORM * (row % 5 > 0)} {TEMPLATE * (row % 3 < 2)} Topic: all. Case {row}" for row in range(30)]
    hashes = find_boilerplate(texts, classes).split()
    assert without_boilerplate(texts[1], hashes) == f"{TEMPLATE} Topic: all. Case 1"
    assert without_boilerplate(FORM, hashes) == FORM
    assert not find_boilerplate(texts, None) and not find_boilerplate(texts, np.zeros(30, int))
    assert find_boilerplate([f"{FORM} Case {row}" for row in range(30)], None).split() == hashes
