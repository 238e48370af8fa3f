"""Made-up call-stack samples, for the traces of analysis_support.py."""

from otf2.enums import Base, InterruptGeneratorMode


def add_samples(maker, thread, stacks, file="a.c"):
    """One sample for each millisecond from 0 s on. A stack is a tuple of (function, line), the outermost first."""
    new, contexts = maker.definitions, {(): None}
    clock = new.interrupt_generator("clock", InterruptGeneratorMode.TIME, Base.DECIMAL, -3, 1)
    for tick, stack in enumerate(stacks):
        for depth, (function, line) in enumerate(stack, 1):
            if stack[:depth] not in contexts:
                place, caller = new.source_code_location(str(file), line), contexts[stack[: depth - 1]]
                contexts[stack[:depth]] = new.calling_context(new.region(function), place, caller)
        maker.events[thread].append(((tick + 0.5) / 1000, "calling_context_sample", contexts[stack], 2, clock))
