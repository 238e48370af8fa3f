import subprocess
import sys

ALL = (
    "sampling",
    "writing",
    "registers",
    "scaling",
    "startup",
    "regions",
    "markers",
    "reading",
    "reporting",
    "analysing",
    "profiling",
    "objects",
    "calibrating",
    "merging",
)

failed = []
for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
