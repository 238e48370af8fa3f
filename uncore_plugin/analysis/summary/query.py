"""What is asked of a profile: which rows, grouped and ordered how. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from uncore_plugin._errors import UsageError

OWN_FUNCTION, OWN_LINE, ACTIVITY, OBJECT = "own-function", "own-line", "activity", "object"
DIMENSIONS = (
    OWN_FUNCTION,
    OWN_LINE,
    "function",
    "line",
    "module",
    "region",
    "path",
    ACTIVITY,
    "rank",
    "thread",
    OBJECT,
)
"""`analysis/profile/dimensions.py` has the function behind each, and `object_breakdown.py` there divides by object."""
CALLER, SOURCE = "caller", "source"
"""The dimensions of a query about one function: who called it, and its own lines with what they call."""
NO_LINE = "(no line)"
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
    own: tuple[str, ...] = ()
    """Patterns for the user's own code. Without any, it is guessed."""
    subject: str | None = None
    """The function that CALLER or SOURCE is about."""
    lead: str = "function"
    """What the sampled code is grouped by if there is no `by`. Views for people take OWN_FUNCTION."""

    @property
    def filters(self) -> Query:
        """Only what decides which rows there are, and what they are called."""
        return Query(ranks=self.ranks, threads=self.threads, within=self.within, own=self.own, subject=self.subject)

    @property
    def for_people(self) -> Query:
        return replace(self, lead=OWN_FUNCTION)

    def about(self, dimension: str, function: str) -> Query:
        """`dimension` is CALLER or SOURCE."""
        if self.by or not function.strip():
            raise UsageError("--callers and --annotate need the name of a function, and do not go with --by.")
        return replace(self, by=(dimension,), subject=function.strip())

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
    own: str | Iterable[str] | None = None,
) -> Query:
    """Check what a user has given. `by`, `rank` and `thread` may each be several, in a list or with commas."""
    keys = [_choice("key to group by", key.replace("_", "-"), (*DIMENSIONS, BRANCH)) for key in _words(by, "by")]
    dimensions = tuple("function" if key == BRANCH else key for key in keys)
    if len(set(dimensions)) < len(dimensions) or len(dimensions) > _MOST_KEYS:
        raise UsageError(f"cannot group by {', '.join(keys)}. Give one key, or two different ones: rank,function.")
    if within is not None and not within.strip():
        raise UsageError("within needs the name of a region or a function.")
    fitted = _choice("attribution", attribution, ATTRIBUTIONS) == "fitted"
    if OBJECT in dimensions and not fitted:
        raise UsageError("the equal split goes by time, so it cannot divide by object. Leave --attribution out.")
    patterns = tuple(each.strip() for each in ([own] if isinstance(own, str) else own or ()))
    if "" in patterns:
        raise UsageError("own needs a part of a path, or a function's name, such as src/ or 'ocean::*'.")
    return Query(
        by=dimensions,
        ranks=_words(rank, "rank"),
        threads=_words(thread, "thread"),
        within=within,
        sort=_choice("order", sort, SORTS),
        fitted=fitted,
        branches=BRANCH in keys,
        own=patterns,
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
