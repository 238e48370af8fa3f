"""Regions, as the `otf2` package reads them back."""

import asyncio
import enum
import inspect
import random
import threading
import time

import otf2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api_support import events_of, in_threads, python, steps_of
from uncore_plugin import Session, UncoreWarning, UsageError


@pytest.fixture
def session(tmp_path):
    """It records regions only, and has not started."""
    session = Session(events=[], output=tmp_path)
    yield session
    session.close()


def test_entries_and_exits_lie_on_the_monotonic_clock_of_a_cpu_thread(session):
    with session:
        times = [time.monotonic_ns()]
        with session.region("outer"):
            times.append(time.monotonic_ns())
        times.append(time.monotonic_ns())
    (entered, first), (left, second) = events_of(session.output)["MainThread"]
    assert (first, second) == ("+outer", "-outer")
    assert times[0] <= entered <= times[1] <= left <= times[2]
    with otf2.reader.open(str(session.output / "traces.otf2")) as trace:
        (location,) = trace.definitions.locations
        assert location.type == otf2.LocationType.CPU_THREAD
        assert location.group.location_group_type == otf2.LocationGroupType.PROCESS
        assert location.group.system_tree_parent.class_name == "node"


def test_decorators_keep_the_function_and_record_only_while_the_session_runs(session):
    @session.region("fact")
    def factorial(n: int) -> int:
        """Recursive."""
        return n * factorial(n - 1) if n > 1 else 1

    class Solver:
        @session.region
        def step(self):
            return "stepped"

        @session.region("static")
        @staticmethod
        def make():
            return "made"

    assert factorial(3) == 6
    with session:
        assert (factorial(2), Solver().step(), Solver().make()) == (2, "stepped", "made")
    assert factorial(4) == 24
    assert (factorial.__doc__, str(inspect.signature(factorial))) == ("Recursive.", "(n: int) -> int")
    step = Solver.step.__qualname__
    assert steps_of(session.output) == {"MainThread": f"+fact +fact -fact -fact +{step} -{step} +static -static"}


def test_each_thread_has_its_own_location_and_name(session):
    shared, barrier = session.region("work"), threading.Barrier(3)

    def work():
        with shared:
            barrier.wait()

    with session:
        in_threads(work, work, work, names=["twin", "twin", "twin #2"])
    steps = steps_of(session.output)
    assert list(steps.values()) == ["+work -work"] * 3
    assert "twin" in steps


def test_a_generator_is_in_its_region_only_while_it_runs(session):
    @session.region("gen")
    def echo():
        try:
            yield (yield 1)
        except KeyError:
            return "caught"

    with session:
        generator = echo()
        assert next(generator) == 1
        with session.region("between"):
            assert generator.send(7) == 7
        with pytest.raises(StopIteration, match="caught"):
            generator.throw(KeyError())
    assert steps_of(session.output) == {"MainThread": "+gen -gen +between +gen -gen -between +gen -gen"}


def test_interleaved_coroutines_and_async_generators_nest(session):
    closed = []

    @session.region("count")
    async def count():
        try:
            yield 1
            yield 2
        finally:
            closed.append(True)

    async def task(name):
        await asyncio.sleep(0)
        return name

    async def main():
        names = await asyncio.gather(session.region("a")(task)("a"), session.region("b")(task)("b"))
        unfinished = count()
        first = await anext(unfinished)
        await unfinished.aclose()
        return names, first, [number async for number in count()]

    with session:
        assert asyncio.run(main()) == (["a", "b"], 1, [1, 2])
    assert closed == [True, True]
    assert steps_of(session.output) == {"MainThread": "+a -a +b -b +a -a +b -b" + " +count -count" * 5}


def suspended(session, name):
    with session.region(name):
        yield


def test_regions_that_end_out_of_order_are_cut_and_the_trace_says_so(session):
    with pytest.warns(UncoreWarning, match="1 region visits were cut in two"), session:
        first, second = suspended(session, "a"), suspended(session, "b")
        next(first), next(second), first.close(), second.close()
    assert steps_of(session.output) == {"MainThread": "+a +b -b -a +b -b"}
    assert any("cut in two" in warning for warning in session.trace.warnings)


def run_tasks(session, names):
    async def task(name):
        with session.region(name):
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(task, names))

    with session:
        asyncio.run(main())
    return steps_of(session.output)["MainThread"].split()


@pytest.mark.filterwarnings("error::uncore_plugin.UncoreWarning")
def test_tasks_in_one_region_are_a_call_each(session):
    assert run_tasks(session, ["a"] * 300) == ["+a"] * 300 + ["-a"] * 300


@pytest.mark.parametrize("kinds", [2, 7, 300])
def test_tasks_in_many_regions_cost_few_extra_calls(session, kinds):
    with pytest.warns(UncoreWarning, match="cut in two"):
        steps = run_tasks(session, [f"r{task % kinds}" for task in range(300)])
    assert 300 <= sum(step[0] == "+" for step in steps) == len(steps) / 2 < 400


def test_the_innermost_open_visit_is_always_the_one_in_the_trace(session):
    """A mark after each exit shows where the trace takes the thread to be."""
    moves, expected = random.Random(3), []
    with pytest.warns(UncoreWarning, match="cut in two"), session:
        visits = [(name, suspended(session, name)) for name in moves.choices("abcdefghijkl", k=200)]
        for _, visit in visits:
            next(visit)
        while len(visits) > 1:
            visits.pop(moves.randrange(len(visits)))[1].close()
            with session.region("mark"):
                expected.append(visits[-1][0])
    stack, found = [], []
    for step in steps_of(session.output)["MainThread"].split():
        found += stack[-1:] * (step == "+mark")
        if step[0] == "+":
            stack.append(step[1:])
        else:
            assert stack.pop() == step[1:]
    assert found == expected


def test_names_that_are_not_utf_8_stay_apart(session):
    with session:
        for name in (b"caf\xe9".decode(errors="surrogateescape"), "caf\udce8", "caf\ud800", "caf?"):
            with session.region(name):
                pass
    assert steps_of(session.output)["MainThread"].split()[::2] == ["+caf\\xe9", "+caf\\xe8", "+caf\\ud800", "+caf?"]


def test_a_region_can_be_left_from_another_thread(session):
    with session:
        generator = suspended(session, "moved")
        next(generator)
        in_threads(generator.close)
        with session.region("after"):
            pass
    assert steps_of(session.output) == {"MainThread": "+moved -moved +after -after"}


@pytest.mark.filterwarnings("ignore:.*cut in two")
@settings(max_examples=25)
@given(st.lists(st.one_of(st.sampled_from("abc"), st.integers(0, 5)), max_size=30))
@pytest.mark.long
def test_any_order_of_entries_and_exits_gives_a_nested_trace(tmp_path_factory, moves):
    visits = []
    with Session(events=[], output=tmp_path_factory.mktemp("order")) as session:
        for move in ["a", *moves]:
            if isinstance(move, str):
                visits.append(session.region(move))
                visits[-1].__enter__()
            elif visits:
                visits.pop(move % len(visits)).__exit__(None, None, None)
    stack, steps = [], steps_of(session.output)["MainThread"].split()
    for sign, name in steps:
        if sign == "+":
            stack.append(name)
        else:
            assert stack.pop() == name
    assert not stack
    assert all(steps.count(f"+{name}") >= moves.count(name) for name in "abc")


def test_names_stay_as_they_are(session):
    class Phase(enum.StrEnum):
        SOLVE = "solve"

    names = ["<script>", 'a,"b"', "größe 解", "x" * 4096, Phase.SOLVE, "solve"]
    with session:
        for name in names:
            with session.region(name):
                pass
    assert [what[1:] for _, what in events_of(session.output)["MainThread"][::2]] == names


@pytest.mark.parametrize("name", ["", "a\0b", "x" * 4097, None, 3, ["a"], b"a"], ids=lambda name: repr(name)[:9])
def test_a_bad_name_is_refused(session, name):
    with pytest.raises(UsageError, match="region's name"):
        session.region(name)


def test_too_many_names_are_refused(session):
    for number in range(100_000):
        session.region(str(number))
    session.region("7")
    with pytest.raises(UsageError, match="100,000 different region names"):
        session.region("one more")


def test_a_stalled_writer_costs_whole_visits_and_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("uncore_plugin.record.producers.regions.MOST_WAITING_BYTES", 1600)
    with pytest.warns(UncoreWarning, match="951 region visits were dropped"):  # noqa: SIM117
        with Session(events=[], output=tmp_path) as session, session.region("outer"), session._threads._lock:
            for _ in range(1001):
                with session.region("inner"):
                    pass
    assert steps_of(tmp_path) == {"MainThread": "+outer" + " +inner -inner" * 50 + " -outer"}


@pytest.mark.long
def test_thousands_of_threads_need_few_files_and_little_memory(tmp_path):
    python(
        """
        import resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        def work():
            session.register_thread()
            with session.region("work"):
                touch(20)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with Session(events="page-faults:u", output="trace") as session:
            for _ in range(2000):
                thread = threading.Thread(target=work)
                thread.start()
                thread.join()
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 64 * 1024
        rows = [row for row in session.trace.regions if row.region == "work"]
        assert len(rows) == 2000 and all(row.calls == 1 and row.inclusive >= 20 for row in rows)
        """,
        tmp_path,
    )


def test_threads_that_wait_their_turn_to_be_written_keep_their_order(session):
    def work():
        for name in "abc":
            with session.region(name):
                time.sleep(0.12)

    with session:
        in_threads(*[work] * 20)
    assert list(steps_of(session.output).values()) == ["+a -a +b -b +c -c"] * 20
