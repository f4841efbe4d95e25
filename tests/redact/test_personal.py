import re

import pytest

from tests.redact.builders import clean


@pytest.mark.parametrize(
    ("value", "form"),
    [
        ("Ann.Lee+x@shop.example", r"person[0-9a-f]{12}@redacted\.example"),
        ("ann%40shop.example", r"person[0-9a-f]{12}%40redacted\.example"),
        ("+44 20 7946 0958", r"\+99 9\d \d{4} \d{4}"),
        ("(415) 555-0134", r"\(555\) \d{3}-\d{4}"),
        ("+14155550134", r"\+1555\d{7}"),
    ],
)
def test_a_stand_in_keeps_the_form_depends_on_the_salt_and_passes_through(value, form):
    stand_in = clean(value, salt="a")
    assert re.fullmatch(form, stand_in)
    assert clean(f'"to\\n{value}."', salt="a") == f'"to\\n{stand_in}."'
    assert clean(value, salt="b") != stand_in
    assert clean(stand_in, salt="a") == stand_in
    assert clean(value) == value


def test_another_address_gets_another_stand_in_and_another_spelling_the_same():
    ann, bob, encoded = clean("ann+1@a.example bob@a.example to=Ann%2B1%40a.example", salt="a").split()
    assert ann != bob
    assert encoded == "to=" + ann.replace("@", "%40")


@pytest.mark.parametrize(
    ("number", "stand_in"),
    [("4242 4242 4242 4242", "4200 0000 0000 4242"), ("378282246310005", "370000000070005")],
)
def test_a_number_that_may_be_a_cards_is_replaced_with_nothing_around_it(number, stand_in):
    assert clean(number, salt="a") == clean(stand_in, salt="a") == stand_in


def test_a_card_stand_in_passes_the_luhn_check():
    digits = [int(digit) for digit in clean("5555555555554444", salt="a")]
    assert (sum(digits[1::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[::2])) % 10 == 0


def test_other_numbers_and_at_signs_are_left():
    text = "4242424242424241 1735689600000 0.4242424242424242 2024-05-04T10:00:00+01:00 pkg@1.2.3 logo@2x.png"
    assert clean(text, salt="a") == text
