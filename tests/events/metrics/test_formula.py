import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncore_plugin import UsageError
from uncore_plugin.events.metrics.formula import parse_formula

VALUES = {"a": 6.0, "b": 4.0, "e1": 0.5, "time": 2.0}
EXPRESSIONS = st.recursive(
    st.sampled_from([*VALUES, "0", "3", "1.E-06", ".5", "2e1"]),
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from(["+", " - ", "*", " / "]), inner),
        st.builds(str.format, st.sampled_from(["({})", "-{}", "+{}"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    ),
)


@given(EXPRESSIONS)
def test_it_computes_what_python_does(text):
    try:
        expected = eval(text, dict(VALUES))
    except ZeroDivisionError:
        expected = None
    assert parse_formula(text).evaluate(VALUES) == expected


def test_variables():
    assert parse_formula("1e3 * b / (a + b) / time + min(e1, 2)").variables == ("b", "a", "time", "e1")


@pytest.mark.parametrize("text", ["a / 0", "absent + 1", "1e308 * 10", "min(1, nan)", "1 / (a / 0)"])
def test_what_is_undefined_is_none(text):
    assert parse_formula(text).evaluate({**VALUES, "nan": float("nan")}) is None


@pytest.mark.parametrize(
    "text", ["", "a +", "a b", "(a", "a)", "a ** 2", "a.b", "a[0]", "__import__('os')", "min(a)", "1,5", "1e999", "٣"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="cannot read the formula"):
        parse_formula(text)


def test_limits():
    assert parse_formula("+".join(["a"] * 5000)).evaluate(VALUES) == 30000
    assert parse_formula("(" * 100 + "a" + ")" * 100).evaluate(VALUES) == 6
    for text in ("(" * 101 + "a" + ")" * 101, "-" * 9000 + "a", "a+" * 5001 + "a"):
        with pytest.raises(UsageError, match="The limit is"):
            parse_formula(text)
