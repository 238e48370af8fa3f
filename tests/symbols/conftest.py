import shutil
import subprocess
from pathlib import Path

import pytest

COMPILERS = {".c": ["gcc"], ".cpp": ["g++"], ".f90": ["gfortran", "gfortran-12"]}


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Builds a file of programs/ once for each set of flags."""
    built = {}

    def build(name, *flags):
        if (name, flags) not in built:
            source = Path(__file__).parent / "programs" / name
            compiler = next(filter(shutil.which, COMPILERS[source.suffix]), None)
            if not compiler:
                pytest.skip(f"no compiler for {name}")
            program = tmp_path_factory.mktemp("built") / source.stem
            subprocess.run([compiler, "-O2", source, "-o", program, *flags], check=True, cwd=program.parent)
            built[name, flags] = program
        return built[name, flags]

    return build
