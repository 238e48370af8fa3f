"""Code whose names or lines are easily got wrong. The expected names are those of the sources here."""

import re
import subprocess

import pytest

from analysis_support import report
from stacks_support import sample, seconds
from support import needs
from uncore_plugin.report.terminal.names import fitted
from uncore_plugin.symbols.demangling import Demangler, kernel_name
from uncore_plugin.symbols.modules import Module

LOOP = "for (volatile long i = 0; i < {}; i++) {{}}"
HOT = f"__attribute__((noinline)) static void hot(void) {{ {LOOP.format(9)} }}\nint main(void) {{ hot(); }}\n"


def built(folder, script, **sources):
    for name, text in sources.items():
        (folder / f"{name}.c").write_text(text)
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder / "app"


def frames(program):
    module = Module(str(program))
    return {frame for offset in range(0x3000) for frame in module.frames(offset)}, module.hint


def test_no_line_is_of_code_that_the_linker_dropped(tmp_path):
    dropped = "volatile double spare;\nvoid never(void) {\n" + "spare += 3 * spare;\n" * 600 + "}\n"
    found, _ = frames(built(tmp_path, "gcc -O2 -g -ffunction-sections -Wl,--gc-sections a.c -o app", a=HOT + dropped))
    assert {(each.function, each.line) for each in found if each.line} == {("hot", 1), ("main", 2)}


@needs("ld.gold")
def test_folded_functions_have_both_names(tmp_path):
    source = "".join(
        f"__attribute__((noipa)) void {name}(void) {{ {LOOP.format(9)} }}\n" for name in ("jacobi", "seidel")
    )
    script = "gcc -O2 -g -ffunction-sections -fuse-ld=gold -Wl,--icf=all a.c -o app"
    found, _ = frames(built(tmp_path, script, a=source + "int main(void) { jacobi(); seidel(); }"))
    assert {each.function for each in found if re.search("jacobi|seidel", each.function)} == {"jacobi or seidel"}


@needs("xz")
def test_mini_debug_info(tmp_path):
    script = "gcc -O1 a.c -o app; objcopy --only-keep-debug app mini; xz mini; strip app; "
    found, hint = frames(built(tmp_path, script + "objcopy --add-section .gnu_debugdata=mini.xz app", a=HOT))
    assert "hot" in {each.function for each in found} and hint is None


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("gcc -O1 -g a.c -o app -Wl,--compress-debug-sections=zstd", "zstd"),
        ("gcc -O1 -gdwarf-4 -gsplit-dwarf -c a.c; gcc a.o -o app; dwp -o app.dwp a.dwo; rm a.dwo", ".dwp"),
        ("gcc -O1 -g -gsplit-dwarf -c a.c; gcc a.o -o app; rm a.dwo", ".dwo files"),
    ],
)
def test_debug_information_is_read_or_the_reason_is_the_true_one(tmp_path, script, cause):
    found, hint = frames(built(tmp_path, script, a=HOT))
    assert cause in hint if hint else any(each.function == "hot" and each.defined_in for each in found)


@pytest.mark.long
@needs("clang")
def test_clangs_constructs_go_to_their_functions(tmp_path):
    source = f"void smooth(void) {{\n#pragma omp parallel\n{LOOP.format(9)}\n}}\n"
    source += f"void spawn(void) {{\n#pragma omp task\n{LOOP.format(8)}\n}}\nint main(void) {{ smooth(); spawn(); }}"
    found, _ = frames(built(tmp_path, "clang -O2 -g -fopenmp a.c -o app", a=source))
    origins = {(each.function.partition(".")[0], each.line) for each in found if each.line in (3, 7)}
    assert origins - {("main", 3), ("main", 7)} == {("smooth", 3), ("spawn", 7)}


@pytest.mark.parametrize("flags", ["-g", ""])
def test_two_functions_of_one_name_are_two_rows(tmp_path, flags):
    kernel = "__attribute__((noinline)) static void kernel(void) {{ {} }}\n"
    fluid = kernel.format(LOOP.format(10**8)) + "void fluid(void) { kernel(); }"
    solid = kernel.format(LOOP.format(10**8)) + "void fluid(void); int main(void) { fluid(); kernel(); }"
    sample(tmp_path / "t", built(tmp_path, f"gcc -O1 {flags} fluid.c solid.c -o app", fluid=fluid, solid=solid))
    assert {name for name in seconds(report(tmp_path / "t")) if name.startswith("kernel")} == {
        "kernel (fluid.c)",
        "kernel (solid.c)",
    }


def test_stripped_libraries_share_one_warning_and_a_deep_stack_gets_its_cause(tmp_path):
    part = f"static void loop(void) {{ {LOOP.format(10**8)} }} void NAME(void) {{ loop(); }}"
    app = (
        "void a(void), b(void); void down(int n) { if (n) down(n - 1); else a(), b(); } int main(void) { down(1100); }"
    )
    script = "for n in a b; do gcc -s -shared -fPIC -DNAME=$n part.c -o lib$n.so; done; "
    script += "gcc app.c -L. -la -lb -Wl,-rpath,$PWD -o app"
    sample(tmp_path / "t", built(tmp_path, script, part=part, app=app))
    warnings = report(tmp_path / "t")["warnings"]
    (stripped,) = (each for each in warnings if "stripped" in each)
    assert "liba.so" in stripped and "libb.so" in stripped and "They are deeper than" in str(warnings)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN1r4grid13Mesh$LT$T$GT$5relax17h860eeeb5aa531221E", "r::grid::Mesh<T>::relax"),
        ("_RINvNtCs6GmmlP4bgsG_1r4grid4normdEB4_", "r::grid::norm::<f64>"),
        ("_Z7producePZ7produceiE17_Z7producei.Frame.actor", "produce"),
        ("_Z7producei.resume", "produce"),
        ("_Reset", "_Reset"),
    ],
)
def test_rust_and_coroutines(symbol, name):
    assert Demangler([]).function(symbol.encode(), is_fortran=False) == name


def test_only_a_kernel_without_a_label_is_demangled():
    assert kernel_name("N2md4PairE/N2md8TagForceE") == "md::Pair/md::TagForce"
    assert all(kernel_name(label) == label for label in ("i", "1D", "NAME", "3d_stencil", "axpy/f"))


def test_long_names_lose_template_arguments_first_and_stay_apart():
    name = "ocean::Grid<std::vector<double, std::allocator<double> >, 3>::operator<< at grid.hpp:120"
    assert fitted([name], 200) == [name] and fitted([name], 50) == ["ocean::Grid<...>::operator<< at grid.hpp:120"]
    assert fitted([name], 30)[0].endswith(" at grid.hpp:120")
    twins = [name.replace("double", each, 1) for each in ("float", "int")]
    labels = fitted(twins, 50)
    assert (
        "float" in labels[0]
        and "int" in labels[1]
        and all(len(each) <= 50 and each.endswith(":120") for each in labels)
    )
