import pytest

from twisard.embedding.words import MAX_VARIANTS, distinctive_words, without_each_word


@pytest.mark.parametrize(("intent", "word"), [("reset_password", "password"), ("change_address", "address")])
def test_an_intents_own_word_comes_first_and_common_words_do_not_come(messages, intent, word):
    own = messages["intent"] == intent
    words = distinctive_words(messages["text"][own], messages["text"][~own], 3)
    assert words[0] == word and not {"the", "i", "a"} & set(words)


@pytest.mark.parametrize(
    ("texts", "others", "word"),
    [
        (["我忘了密码", "我的密码不对"], ["我的订单", "我要退货"], "密码"),
        (["मेरा पासवर्ड भूल गया", "मेरा पासवर्ड गलत है"], ["मेरा ऑर्डर कहाँ है", "मेरा पैसा"], "पासवर्ड"),
        (["Mein Paket fehlt", "mein PAKET!", None], ["Mein Konto", "mein Geld"], "paket"),
        (["lost card", "card stolen"], [], "card"),
    ],
)
def test_words_are_found_in_any_script(texts, others, word):
    assert distinctive_words(texts, others, 3) == [word]


def test_each_word_is_removed_wherever_it_stands():
    assert without_each_word("Card lost, can't find 'card'") == [
        ("Card", "lost, can't find ''"),
        ("lost", "Card , can't find 'card'"),
        ("can't", "Card lost, find 'card'"),
        ("find", "Card lost, can't 'card'"),
    ]
    assert without_each_word("退货吧") == [("退货", "吧"), ("货吧", "退")] and without_each_word("?!") == []


def test_a_long_text_has_a_bounded_number_of_variants():
    assert len(without_each_word(" ".join(map(str, range(100_000))))) == MAX_VARIANTS
