"""Arithmetic over named values. Traces store these formulas, so the grammar can only grow.

sum     = product {("+" | "-") product}
product = factor {("*" | "/") factor}
factor  = ("+" | "-") factor | number | name | ("min" | "max") "(" sum "," sum ")" | "(" sum ")"
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from uncore_plugin._errors import UsageError

MAX_LENGTH = 10_000
MAX_DEPTH = 100
TIME = "time"
"""The variable that holds the measured seconds."""
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|{NAME.pattern}|\S")

_Operation = Callable[[float, float], float]
_OPERATORS: dict[str, _Operation] = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_FUNCTIONS: dict[str, _Operation] = {"min": min, "max": max}


@dataclass(frozen=True)
class Formula:
    text: str
    variables: tuple[str, ...]
    """In the order of their first use, `time` included."""
    _postfix: tuple[float | str | _Operation, ...]

    def evaluate(self, values: Mapping[str, float]) -> float | None:
        """None where the result is undefined: a division by zero, an overflow, or a value that is absent or NaN."""
        stack: list[float] = []
        for step in self._postfix:
            try:
                if isinstance(step, str):
                    value = float(values[step])
                elif isinstance(step, float):
                    value = step
                else:
                    right = stack.pop()
                    value = step(stack.pop(), right)
            except (KeyError, ArithmeticError):
                return None
            if not math.isfinite(value):
                return None
            stack.append(value)
        return stack[0]


def parse_formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a formula has {len(text):,} characters. The limit is {MAX_LENGTH:,}.")
    parser = _Parser(text)
    parser.sum(0)
    parser.expect("", "an operator")
    variables = dict.fromkeys(step for step in parser.postfix if isinstance(step, str))
    return Formula(text, tuple(variables), tuple(parser.postfix))


def rename_variables(text: str, rename: Callable[[str], str]) -> str:
    """`text` with each name replaced. The exponent of a number is not a name."""
    return _TOKEN.sub(lambda token: rename(token[0]) if NAME.fullmatch(token[0]) else token[0], text)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [("", len(text)), *reversed([(token[0], token.start()) for token in _TOKEN.finditer(text)])]
        self.postfix: list[float | str | _Operation] = []

    @property
    def next(self) -> str:
        return self.tokens[-1][0]

    def take(self) -> str:
        return self.tokens.pop()[0]

    def error(self, wanted: str) -> UsageError:
        token, position = self.tokens[-1]
        found = f"{token[:40]!r} at character {position + 1}" if token else "its end"
        shown = self.text if len(self.text) <= 200 else f"{self.text[:200]}..."
        return UsageError(f"cannot read the formula {shown!r}: expected {wanted}, found {found}.")

    def expect(self, token: str, wanted: str) -> None:
        if self.next != token:
            raise self.error(wanted)
        self.take()

    def sum(self, depth: int) -> None:
        self.chain(("+", "-"), self.product, depth)

    def product(self, depth: int) -> None:
        self.chain(("*", "/"), self.factor, depth)

    def chain(self, operators: tuple[str, str], operand: Callable[[int], None], depth: int) -> None:
        operand(depth)
        while self.next in operators:
            operation = _OPERATORS[self.take()]
            operand(depth)
            self.postfix.append(operation)

    def factor(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise UsageError(f"a formula is nested too deeply. The limit is {MAX_DEPTH} levels.")
        if self.next in ("+", "-"):
            operation = _OPERATORS[self.take()]
            self.postfix.append(0.0)
            self.factor(depth + 1)
            self.postfix.append(operation)
        elif self.next == "(":
            self.take()
            self.sum(depth + 1)
            self.expect(")", "')'")
        elif _NUMBER.fullmatch(self.next) and math.isfinite(float(self.next)):
            self.postfix.append(float(self.take()))
        elif self.next.lower() in _FUNCTIONS and self.tokens[-2][0] == "(":
            operation = _FUNCTIONS[self.take().lower()]
            for separator in "(,":
                self.expect(separator, repr(separator))
                self.sum(depth + 1)
            self.expect(")", "')'")
            self.postfix.append(operation)
        elif NAME.fullmatch(self.next):
            self.postfix.append(self.take())
        else:
            raise self.error("a number, a name or '('")
