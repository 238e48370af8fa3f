"""Samples get the right names, or none: after attaching, for generated code, and for names without end."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from analysis_support import report
from engine_support import wait_for
from stacks_support import sample, seconds
from support import BIN, uncore_trace
from uncore_plugin.symbols.demangling import Demangler
from uncore_plugin.trace.otf2.archive import Archive

SPIN = "(void) { for (volatile long i = 0; i < 3000000; i++) {} }"


def compiled(folder, name, source, *flags, language="c"):
    command = ["g++" if language == "c++" else "cc", "-w", "-g", "-pthread", f"-x{language}", "-", "-xnone"]
    subprocess.run([*command, "-o", folder / name, *flags], input=source, text=True, check=True)
    return folder / name


@contextmanager
def running(*command):
    """It prints a line when it is ready, and ends by an alarm at the latest."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            os.killpg(process.pid, 9)


def attached(folder, pid, before=()):
    words = ["record", "-g", "-e", "page-faults:u", "-p", str(pid), "--duration", "300ms", "-o", folder / "t"]
    subprocess.run([*before, BIN / "uncore-trace", *words], check=True)
    found = report(folder / "t")
    return seconds(found).most_common(1)[0][0], found["warnings"]


def test_attaching_takes_in_the_children_that_already_run(tmp_path):
    source = f'void solve{SPIN} int main() {{ alarm(60); write(1, "\\n", 1); for (;;) solve(); }}'
    with running("sh", "-c", f"sh -c '{compiled(tmp_path, 'app', source)}; :'; :") as pid:
        assert attached(tmp_path, pid)[0] == "solve"


def test_attaching_after_the_main_thread_has_ended(tmp_path):
    source = f"""#include <pthread.h>
        void solve{SPIN} void *work(void *_) {{ write(1, "\\n", 1); for (;;) solve(); }}
        int main() {{ pthread_t thread; alarm(60); pthread_create(&thread, 0, work, 0); pthread_exit(0); }}"""
    with running(compiled(tmp_path, "app", source)) as pid:
        wait_for(lambda: ") Z " in Path(f"/proc/{pid}/stat").read_text())
        assert attached(tmp_path, pid)[0] == "solve"


@pytest.mark.parametrize("is_privileged", [False, *[True] * (os.geteuid() == 0)])
def test_a_library_that_was_rebuilt_does_not_lend_its_names(tmp_path, is_privileged):
    library = compiled(tmp_path, "libwork.so", f"void solve{SPIN}", "-shared", "-fPIC")
    program = compiled(tmp_path, "app", 'int main() { alarm(60); write(1, "\\n", 1); for (;;) solve(); }', library)
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0 and not is_privileged)
    with running(*drop, program) as pid:
        compiled(tmp_path, "new.so", f"void never_called{SPIN} void solve{SPIN}", "-shared", "-fPIC").rename(library)
        top, warnings = attached(tmp_path, pid, drop)
    assert top == "solve" if is_privileged else top == "[libwork.so]" and "deleted or rebuilt" in str(warnings)


def test_generated_code_that_reuses_an_address_keeps_each_name(tmp_path):
    source = """#include <stdio.h>
        #include <sys/mman.h>
        #include <time.h>
        __attribute__((section("body"))) void loop(long n) { while (n--) __asm__ volatile(""); }
        extern char __start_body[], __stop_body[];
        int main(int count, char **names) {
            char path[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, __start_body, __stop_body - __start_body);
            __builtin___clear_cache(code, code + 4096);
            sprintf(path, "/tmp/perf-%d.map", getpid());
            FILE *map = fopen(path, "w");
            for (int each = 1; each < count; each++) {
                fprintf(map, "%lx 100 %s\\n", code, names[each]), fflush(map);
                while (clock() < each * CLOCKS_PER_SEC / 2) ((void (*)(long))code)(1000000);
            }
            unlink(path);
        }"""
    sample(tmp_path / "t", compiled(tmp_path, "app", source, "-O1"), "earlier", "later")
    found = seconds(report(tmp_path / "t"))
    assert [found["earlier"], found["later"]] == pytest.approx([0.5, 0.5], abs=0.15)


def doubling(depth):
    """The symbol of `evaluate<T>()`, where T is a pair of pairs and so on, with 2**depth leaves."""
    references = (f"S{'0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ'[level]}_E" for level in range(1, depth))
    return f"_Z8evaluateI3SumI{'S0_I' * (depth - 1)}iiE{''.join(references)}Evv".encode()


def test_a_name_of_terabytes_is_outlined_and_stays_apart_from_its_like():
    names = [Demangler([]).function(doubling(depth), is_fortran=False) for depth in (2, 35, 11, 17, 36)]
    assert names[0] == "evaluate<Sum<Sum<int, int>, Sum<int, int> > >" and names[2].count("int") == 2**11
    outlined = {names[1], *names[3:]}
    assert len(outlined) == 3 and all(name.startswith("evaluate<...>#") for name in outlined)


def test_no_string_is_too_long_for_the_archive(tmp_path):
    archive = Archive(tmp_path / "t")
    archive.define("ClockProperties", 10**9, 0, 1, 0)
    for ending in "ab":
        archive.string("\N{SNOWMAN}" * 2**20 + ending)
    archive.close("host", {})
    printed = subprocess.run(
        ["otf2-print", "-G", "-A", tmp_path / "t/traces.otf2"], capture_output=True, text=True
    ).stdout
    assert len({line[-12:] for line in printed.splitlines() if "\N{SNOWMAN}...#" in line}) == 2


def test_a_program_that_only_waits_is_not_said_to_be_brief_alone(tmp_path):
    with running("sh", "-c", "echo; exec sleep 60") as pid:
        wait_for(lambda: "(sleep) S" in Path(f"/proc/{pid}/stat").read_text())
        words = ("-g", "-e", "page-faults:u", "-p", pid, "--duration", "50ms", "-o", tmp_path)
        assert "or only waited" in uncore_trace("record", *words).stderr
