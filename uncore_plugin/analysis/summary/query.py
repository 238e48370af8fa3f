"""What is asked of a profile: which rows, grouped and ordered how. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from uncore_plugin._errors import UsageError

DIMENSIONS = ("region", "path", "function", "line", "module", "rank", "thread")
"""`analysis/profile/dimensions.py` has the function behind each."""
BRANCH = "branch"
"""Stands for the functions, and adds the tables of sampled branches."""
SORTS = ("exclusive", "inclusive")
ATTRIBUTIONS = ("fitted", "equal")
_MOST_KEYS = 2
Words = str | int | Iterable[str | int] | None


@dataclass(frozen=True, kw_only=True)
class Query:
    by: tuple[str, ...] = ()
    """Without any, the marked regions and the sampled functions each get a breakdown."""
    ranks: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()
    within: str | None = None
    sort: str = "exclusive"
    fitted: bool = True
    branches: bool = False

    @property
    def selection(self) -> str:
        """The filters in words, such as `rank 0, within solve`. Empty without any."""
        owners = [
            ", ".join(f"{kind} {each}" if each[0].isdigit() else each for each in chosen)
            for kind, chosen in (("rank", self.ranks), ("thread", self.threads))
        ]
        return ", ".join(filter(None, [*owners, self.within and f"within {self.within}"]))


def query_of(
    by: Words = None,
    rank: Words = None,
    thread: Words = None,
    within: str | None = None,
    sort: str = "exclusive",
    attribution: str = "fitted",
) -> Query:
    """Check what a user has given. `by`, `rank` and `thread` may each be several, in a list or with commas."""
    keys = [_choice("key to group by", key, (*DIMENSIONS, BRANCH)) for key in _words(by, "by")]
    dimensions = tuple("function" if key == BRANCH else key for key in keys)
    if len(set(dimensions)) < len(dimensions) or len(dimensions) > _MOST_KEYS:
        raise UsageError(f"cannot group by {', '.join(keys)}. Give one key, or two different ones: rank,function.")
    if within is not None and not within.strip():
        raise UsageError("within needs the name of a region or a function.")
    return Query(
        by=dimensions,
        ranks=_words(rank, "rank"),
        threads=_words(thread, "thread"),
        within=within,
        sort=_choice("order", sort, SORTS),
        fitted=_choice("attribution", attribution, ATTRIBUTIONS) == "fitted",
        branches=BRANCH in keys,
    )


def _words(given: Words, what: str) -> tuple[str, ...]:
    items = [] if given is None else [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    words = tuple(word.strip() for item in items for word in str(item).split(","))
    if "" in words:
        raise UsageError(f"cannot read {what} {','.join(words)!r}: a name is empty.")
    return words


def _choice(what: str, given: str, choices: tuple[str, ...]) -> str:
    if (word := str(given).strip().lower()) not in choices:
        raise UsageError(f"unknown {what} {given!r}. The choices: {', '.join(choices)}.")
    return word
