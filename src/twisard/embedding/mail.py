"""Find the part of a message that its sender wrote, without markup, greeting, signature or quoted mail.

Where a line could be either, it is kept. These rules decide vectors, which is why no library's are used: a
change to them needs a new `preparation.VERSION`.
"""

import html
import re
from collections.abc import Iterable, Iterator

_MAX_NAME_WORDS = 4
_MAX_SIGNATURE_LINES = 12
"""A longer block is not taken for a signature, unless the standard mark "-- " stands above it."""
_MIN_PROSE_WORDS = 3
"""A line with this many words in lower case, which are most of its words, is no name, title or address."""

_WROTE = (
    r"wrote|schrieb|a écrit|escribió|ha scritto|schreef|escreveu|skrev"
    r"|napisał|kirjoitti|yazd\u0131|писал|写道"
)
_ON = r"On|Am|Le|El|Il|Op|Em|Den|W dniu"
_FROM = r"From|Von|De|Da|Van|Från|Fra|Od|От"
_SUBJECT = r"Subject|Betreff|Objet|Asunto|Oggetto|Onderwerp|Assunto|Ämne|Emne|Temat|Тема"
_OTHER_FIELDS = (
    r"Sent|Date|To|B?cc|Reply-To|Importance|Gesendet|Datum|An|Envoyé|À|Enviad[oa]( el| em)?|Fecha|Para"
    r"|Inviato|Data|A|Verzonden|Aan|Skickat|Till?|Sendt|Wysłano|Do|Отправлено|Кому"
)
_ORIGINAL = (
    r"-{2,10} ?(Original Message|Ursprüngliche Nachricht|Message d'origine|Mensaje original"
    r"|Messaggio originale|Oorspronkelijk bericht|Mensagem original|Reply above this line) ?-{2,10}"
)
_DEVICE = (
    r"(Sent from (my (iPhone|iPad|Android|Samsung|Galaxy|BlackBerry|mobile|smartphone)"
    r"|(Yahoo )?Mail for|Outlook)|Get Outlook for|Von meinem \w+ gesendet"
    r"|Envoyé de mon i|Enviado (desde mi|do meu) i|Inviato da i)"
)

_HTML = re.compile(r"<(!doctype|html|head|body|meta|div|p|span|table)\b.*</\w+>\Z", re.I | re.S)
_TAG = re.compile(r"(<[a-zA-Z/!][^<>]*>)")
_TAG_NAME = re.compile(r"<(/?)(\w*)")
_UNREAD_TAGS = {"head", "style", "script", "blockquote"}
_LINE_TAGS = {"br", "p", "div", "tr", "li", "hr", "h1", "h2", "h3", "blockquote"}

# An export may have turned line breaks into spaces. These marks are plain enough to be found within a line.
_FLAT_ATTRIBUTION = re.compile(
    rf"\b({_ON}) (\w+\.?,? ){{0,2}}\d(?=.{{0,60}}\d:\d\d)(?=[^@>]{{0,160}}(@|: >))"
    rf".{{0,180}}?({_WROTE})[^:]{{0,80}}:"
)
_FLAT_MARK = re.compile(rf" (?={_ORIGINAL}|{_DEVICE}[\w ]{{0,20}}$|From: .{{1,100}} Sent: )", re.M)
_ATTRIBUTION = re.compile(rf"(?=.{{0,200}}(\d:\d\d|\d{{4}}|\w@\w)).{{0,200}}({_WROTE})[^:]{{0,80}}[:\uff1a]")
_OPENS_ATTRIBUTION = re.compile(rf"({_ON}) (\w+\.?,? ){{0,2}}\d")
_EARLIER_MAIL = re.compile(rf"[# ]{{0,5}}{_ORIGINAL}|From: .{{1,100}} Sent: ", re.I)
_FORWARDED = re.compile(
    r"-{2,10} ?(Forwarded message|Weitergeleitete Nachricht) ?-+$|Begin forwarded message:", re.I
)
_FIELD = re.compile(rf"\*?((?P<sender>{_FROM})|(?P<subject>{_SUBJECT})|{_OTHER_FIELDS}) ?:\*?( |$)", re.I)
_FOOTER = re.compile(
    rf"{_DEVICE}[\w ]{{0,20}}\.?$|(?i:(\W{{0,5}}(confidentiality notice|disclaimer)\W{{1,5}})?"
    r"(the (information|contents?) [\w ]{0,20})?(this|diese) (e-?mail|message|communication|nachricht)"
    r"[^.?!]{0,120}(confidential|privileged|vertraulich|intended (solely|only)))"
)
_GREETING = re.compile(
    r"(?i:hi|hello|hey|dear|good (morning|afternoon|evening)|hallo|guten tag|sehr geehrter?|liebe[rs]?"
    r"|bonjour|hola|buenos días|estimad[oa]s?|ciao|buongiorno|olá|beste)"
    r"(( ([A-Z][\w./]*|team|there|all|everyone|support|customer|service|sir|madam|or|und)){0,4})[,:!.]?$"
)
_CLOSING = re.compile(
    r"((many )?thanks( and| &|,) )?((with )?(best|kind|kindest|warm) )?(regards|wishes)|(yours )?sincerely"
    r"|yours( truly| faithfully)?|(all the )?best|cheers|(many )?thanks( again| a lot| in advance)?"
    r"|thank you( very much| in advance)?|(mit )?(freundlichen?|viele|besten?|liebe) grü(ß|ss)en?|gruß|mfg"
    r"|danke|vielen dank|(bien )?cordialement|merci|(un )?saludos?|atentamente|gracias|(cordiali )?saluti"
    r"|grazie|met vriendelijke groet(en)?|atenciosamente|obrigad[oa]",
    re.I,
)
_CONTACT = re.compile(r"\w@\w|www\.|https?://|\+\d[\d ()-]{7}|\b(tel|phone|mobile?|fax)\b", re.I)
_POSTSCRIPT = re.compile(r"P\.? ?S\b", re.I)
_RULE = re.compile(r"[-_=*]{2,}$")


def senders_part(text: str) -> str:
    """The lines that the sender wrote. A text that has no others, or only others, is given as it is."""
    plain = _without_markup(text) if _HTML.match(text) else text
    if len(lines := plain.splitlines()) == 1:
        lines = _FLAT_MARK.sub("\n", _FLAT_ATTRIBUTION.sub(r"\n\g<0>\n", plain, 1)).splitlines()
    if len(lines) == 1:
        return plain
    own = _with_words(_without_signature(_without_footer(list(_unquoted(lines)))))
    own = [line for line in own if not _GREETING.match(line)]
    return "\n".join(own) if own and own != _with_words(lines) else plain


def _with_words(lines: Iterable[str]) -> list[str]:
    return [line for line in map(str.strip, lines) if line and not _RULE.match(line)]


def _without_markup(text: str) -> str:
    pieces, depth = [], 0
    for index, piece in enumerate(_TAG.split(text)):
        if index % 2 and (tag := _TAG_NAME.match(piece.lower())):
            if tag[2] in _UNREAD_TAGS:
                depth = max(depth - 1, 0) if tag[1] else depth + 1
            pieces.append("\n" if tag[2] in _LINE_TAGS else " " * (tag[2] == "td"))
        elif not depth:
            pieces.append(re.sub(r"\s+", " ", html.unescape(piece)))
    return "".join(pieces).strip() or text


def _unquoted(lines: list[str]) -> Iterator[str]:
    """Yield the lines that are not quoted. Answers between quotes are kept, and so is a forwarded mail."""
    bare = [line.strip() for line in lines] + [""]
    last_quote = max((at for at, line in enumerate(bare) if line.startswith(">")), default=-1)
    has_written, at = False, 0
    while at < len(lines):
        line, n_fields = bare[at], _count_fields(bare, at)
        is_wrapped = _OPENS_ATTRIBUTION.match(line) and not _is_attribution(line)
        if _is_attribution(line) or (is_wrapped and _is_attribution(f"{line} {bare[at + 1]}")):
            if has_written and at > last_quote:  # The earlier mail follows with no marks.
                return
            at += bool(is_wrapped)
        elif _FORWARDED.match(line):
            has_written = False
        elif n_fields or _EARLIER_MAIL.match(line):
            if has_written:
                return
            for field in bare[at : at + n_fields]:
                if (found := _FIELD.match(field)) and found["subject"]:
                    yield field[found.end() :]
            yield from () if n_fields or line.endswith("-") else [line]
            at += max(n_fields - 1, 0)
        elif not line.startswith(">"):
            has_written = has_written or bool(line and not _RULE.match(line) and not _FOOTER.match(line))
            yield lines[at]
        at += 1


def _is_attribution(line: str) -> bool:
    """Whether a line is such as "On Monday at 9:12, Ann wrote:", and not "In 2024 you wrote: it is free"."""
    found = _ATTRIBUTION.match(line)
    return bool(found and line[found.end() :].lstrip()[:1] in ("", ">"))


def _count_fields(lines: list[str], start: int) -> int:
    """The number of lines in a mail's header that begins at ``start``, or 0 if none does."""
    fields = []
    for line in lines[start : start + _MAX_SIGNATURE_LINES]:
        if not (found := _FIELD.match(line)):
            break
        fields.append(found)
    # A journey has a From, a To and a Date too, but no subject or mail address.
    is_mail = any(each["subject"] or "@" in each.string for each in fields)
    return len(fields) if len(fields) > 2 and fields[0]["sender"] and is_mail else 0


def _without_footer(lines: list[str]) -> list[str]:
    """Drop each paragraph, from the line on which a device's or a company's standard words begin."""
    kept, is_footer = [], False
    for line in map(str.lstrip, lines):
        is_footer = bool(line) and (is_footer or bool(_FOOTER.match(line)))
        if not is_footer:
            kept.append(line)
        is_footer = is_footer and not re.match(_DEVICE, line)
    return kept


def _without_signature(lines: list[str]) -> Iterator[str]:
    """Yield the lines up to a signature, and those after it that are sentences."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    for place, at in enumerate(filled):
        if lines[at] == "-- " and place:
            rest = lines[at:]
            yield from rest[next((n for n, line in enumerate(rest) if _POSTSCRIPT.match(line)), len(rest)) :]
            return
        block = [lines[each].strip() for each in filled[place : place + _MAX_SIGNATURE_LINES + 1]]
        if place and len(block) <= _MAX_SIGNATURE_LINES and _is_signature(block, not lines[at - 1].strip()):
            yield from filter(_is_prose, block[1:])
            return
        yield lines[at]


def _is_signature(block: list[str], follows_gap: bool) -> bool:
    """Whether a message's last lines are a closing or a rule and then a name, or a name and contacts."""
    first, *rest = block
    words, comma, name = first.rstrip(",.!").rpartition(", ")
    if _CLOSING.fullmatch(first.rstrip(",.!")) or first == "--":
        return not rest or _is_name(rest[0])
    if comma and _CLOSING.fullmatch(words):
        return _is_name(name)
    is_card = follows_gap and " " in first and _is_name(first) and not any(map(_is_prose, rest))
    return is_card and any(map(_CONTACT.search, rest))


def _is_name(line: str) -> bool:
    words = re.split(r"[,|]", line.lstrip("- "))[0].split()
    is_short = 0 < len(words) <= _MAX_NAME_WORDS and not re.search(r"[\d?!:]", "".join(words))
    return is_short and (len(words) == 1 or (words[0][0].isupper() and words[-1][0].isupper()))


def _is_prose(line: str) -> bool:
    words = line.split()
    n_lower = sum(word.strip(",.!").replace("'", "").isalpha() and word.islower() for word in words)
    is_sentence = n_lower >= _MIN_PROSE_WORDS and n_lower > len(words) / 2
    return is_sentence or line.endswith("?") or bool(_POSTSCRIPT.match(line))
