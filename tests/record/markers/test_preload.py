"""The preloaded library goes only where it is needed, and harms no program that gets it."""

import subprocess

import pytest

from markers_support import calls_of, config, record, steps_by_process
from stacks_support import OWN_FAULTS
from support import ENVIRONMENT, uncore_trace
from uncore_plugin.record.launchers import LAUNCHERS
from uncore_plugin.record.producers.markers.detection import needs_preload


def compiled(folder, name, source, *flags):
    subprocess.run(["cc", "-w", "-xc", "-", "-o", folder / name, *flags], input=source, text=True, check=True)
    return folder / name


def test_profile_adds_one_variable_to_a_program_without_markers(tmp_path):
    alone = subprocess.check_output(["env", "-0"], env=ENVIRONMENT, text=True)
    profiled = uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path, "--", "env", "-0").stdout
    added = set(profiled.split("\0")) - set(alone.split("\0"))
    assert {entry.partition("=")[0] for entry in added} == {"UNCORE_TRACE_MARKERS"}


def test_own_markers_need_it_only_from_another_installation(cases, tmp_path):
    assert not needs_preload([str(cases)], None)
    subprocess.run(["cp", f"{config('--prefix')[0]}/lib/libuncore_trace.so", tmp_path], check=True)
    source = 'int main() { uncore_region_begin("a"); }'
    other = compiled(tmp_path, "other", source, f"-L{tmp_path}", "-luncore_trace", f"-Wl,-rpath,{tmp_path}")
    assert needs_preload(["mpirun", "-n", "2", str(other)], None)


@pytest.mark.parametrize("options", ["", "ASAN_OPTIONS=detect_leaks=0"])
def test_an_address_sanitizer_build_starts_and_still_finds_its_bug(tmp_path, options):
    source = '#include <stdlib.h>\nint main() { puts("started"); fflush(0); return ((volatile char *)malloc(8))[8]; }'
    program = compiled(tmp_path, "app", source, "-fsanitize=address")
    done = record(tmp_path, "sh", "-c", f"{options} {program}", status=1)
    assert done.stdout == "started\n" and "heap-buffer-overflow" in done.stderr


def test_dlsym_still_finds_the_next_definition_after_its_caller(tmp_path):
    """If our dlsym seemed to be the caller, the wrapper would find itself and never end."""
    wrapper = """#define _GNU_SOURCE
        #include <dlfcn.h>
        int atoi(const char *text) { return 1000 + ((int (*)(const char *))dlsym(RTLD_NEXT, "atoi"))(text); }"""
    library = compiled(tmp_path, "libwrap.so", wrapper, "-shared", "-fPIC")
    main = """#include <dlfcn.h>
        int main() {
            void *libm = dlopen("libm.so.6", RTLD_NOW);
            int is_missing = !dlsym(libm, "likwid_markerInit") && dlerror();
            printf("%d %d %d", atoi("7"), is_missing, dlsym(libm, "cos") && !dlerror());
        }"""
    program = compiled(tmp_path, "app", main, "-fno-builtin", "-xnone", library, "-ldl")
    assert record(tmp_path, program).stdout == "1007 1 1"


def test_ranks_of_every_launcher_have_their_number(cases, tmp_path):
    runs = (f"{each.present}=9 {each.rank}={number} {cases} many 1" for number, each in enumerate(LAUNCHERS))
    record(tmp_path, "sh", "-c", ";".join(runs))
    assert set(steps_by_process(tmp_path / "t")) == {f"rank {number}" for number in range(len(LAUNCHERS))}
    assert calls_of(tmp_path / "t") == {"hot": len(LAUNCHERS)}
