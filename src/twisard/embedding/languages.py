"""Tell that a text in Latin letters is in a language that an English model cannot read.

Such a model spells foreign words out of fragments, and gives all sentences of one language much the same
vector. Fragments alone are no proof, since names and jargon are fragments too, so a text also needs a common
word of another language, or an accent.

These lists and weights decide vectors. A change to them needs a new `preparation.VERSION`.
"""

import re
from collections.abc import Callable

_ENGLISH_WORDS = """
    about after and any are be been but can could did does for from get had has have hello help how if into it
    its just know like may much my need not of our please should some tell than thank thanks that the their
    them then there these they this through want were what when where which while who why with without would
    you your
"""
_FOREIGN_WORDS = {
    "Catalan": "això amb aquest aquesta els és meu meva més perquè pot puc vull està són",
    "Croatian": "ali ako biti bio gdje gde hvala ili kada kako koji lahko mogu molim nije nisam nema sam "
    "zašto",
    "Czech": "jak jsem jsou jste kde kdy můj mám moje nebo nelze není nie pro proč prosím ako som alebo byl",
    "Danish": "af av blev ble det er fra har hvad hva hvor hvordan ikke ikkje jeg kan med mig meg og på "
    "skal til",
    "Dutch": "aan bij dat een geen heb heeft het hoe ik kan kunt maar mijn naar niet nog ook van voor waar "
    "wanneer wat wil wordt worden zijn",
    "Finnish": "ei en että haluan ja kanssa kiitos kuinka miksi milloin minun missä miten mutta ole olen "
    "voi voin",
    "French": "au aux avec avez bonjour ce ces cette dans de des du elle est et être il je la le les ma "
    "mais merci mes mon ne nous où pas peut peux pour pourquoi quand que quel quelle qui sont suis sur un "
    "une votre vous",
    "German": "aber auch auf aus bei bitte brauche das dem den der des die ein eine einen einer es für habe "
    "haben ich im ist kann kein keine mein meine meinen meiner mich mir mit nicht noch oder schon sich sie "
    "sind und vom von wann warum wenn wer werden wie wir wird wo wurde zu zum zur",
    "Hungarian": "az egy ez hogy hogyan hol kell lehet meg miért mikor nem nincs vagy és",
    "Indonesian": "ada akan anda apa bagaimana belum bisa boleh dalam dan dapat dari dengan di ingin ini "
    "itu kapan ke mana saya sudah tidak tolong untuk yang",
    "Italian": "alla anche che con da dei del della di dove è essere gli grazie ho il la le mi mia mio nel "
    "non perché posso quando questo si sono stato un una vorrei",
    "Polish": "aby czy dla dlaczego gdzie jak jest jestem kiedy lub mam mogę moja moje mój można na nie od "
    "proszę się że",
    "Portuguese": "ao com como da de dos ele em esta está eu foi mais meu minha na não obrigado onde os "
    "para pode por posso quando que quero se sem tenho um uma você",
    "Romanian": "am când ce cu cum de din este în la mea meu nu pentru poate sau să și sunt unde vreau",
    "Spanish": "al como cómo con cuál cuando cuándo de del dónde el en es esta está este gracias hola la "
    "las los mi mis necesito para pero por puede puedo que qué quiero se su tengo un una ya",
    "Swahili": "hii katika kwa na nataka ni sana wa wapi ya yangu za",
    "Swedish": "att av det ett från för har hur inte jag kan med mig mitt när och på ska vad varför är",
    "Tagalog": "ako ang ba hindi ko mga na ng paano po sa saan",
    "Turkish": "ama ben benim bir bu değil için ile istiyorum lütfen mi mı nasıl ne neden nerede ve veya yok",  # noqa: RUF001
    "Vietnamese": "bạn các cho có của được không khi là một này tôi trong và với",
}
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
_FOREIGN = frozenset(" ".join(_FOREIGN_WORDS.values()).split())
_SHARED = frozenset("a i am an as at by do he in is me no on or so to was we will".split())  # noqa: SIM905
"""Common words of English that are common in other languages too, and so are no evidence."""

_WORD = re.compile(r"(?<![\w./@\\=$#%<-])[^\W\d_]+(?![\w/@\\=(]|[.-]\w)")
"""A word that is no part of an address, a file's name or code."""
_MIN_WORDS, _MAX_WORDS = 3, 200
"""Fewer words than the first don't show a language, and more than the second are not needed."""
_KNOWN_SHARE = 0.9
"""A vocabulary has a language if this share of its longer common words are single tokens."""

_FOR_COMMON, _FOR_ACCENT, _FOR_FRAGMENTS, _AGAINST_COMMON, _AGAINST_WHOLE = 2, 2, 1, 3, 1
"""What a word counts for or against a text's being foreign. Calling English foreign is made the harder."""
_ENOUGH = 4
"""The least evidence at which no training sentence of the intents benchmark is called foreign."""


class LanguageCheck:
    """Finds foreign texts for one vocabulary. ``count_tokens`` gives the number of tokens in a word."""

    def __init__(self, count_tokens: Callable[[str], int]) -> None:
        self._count_tokens = count_tokens
        self._is_english = self._knows(_ENGLISH_WORDS) and not any(map(self._knows, _FOREIGN_WORDS.values()))

    def is_foreign(self, text: str) -> bool:
        """Whether the model reads only English, and the text is plainly in another language."""
        words = _WORD.findall(text)[:_MAX_WORDS] if self._is_english else []
        if len(words) < _MIN_WORDS or (text.isascii() and _FOREIGN.isdisjoint(map(str.lower, words))):
            return False
        return sum(map(self._evidence, words)) >= _ENOUGH

    def _evidence(self, word: str) -> int:
        lower = word.lower()
        if lower in _ENGLISH:
            return -_AGAINST_COMMON
        if lower in _SHARED or not (word[1:].islower() or len(word) == 1):  # Capitals mark code.
            return 0
        if lower in _FOREIGN:
            return _FOR_COMMON
        if not word.isascii() and word[1:].islower() and word[0].islower():  # It is no name, and no "à".
            return _FOR_ACCENT
        return _FOR_FRAGMENTS if self._count_tokens(lower) > 1 else -_AGAINST_WHOLE * (len(word) > 3)

    def _knows(self, listed: str) -> bool:
        words = [word for word in listed.split() if len(word) > 3]
        return sum(self._count_tokens(word) == 1 for word in words) >= _KNOWN_SHARE * len(words)
