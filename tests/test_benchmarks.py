"""The scripts behind the manual's figures are too slow to run here, but must at least load."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_every_benchmark_imports_without_running():
    names = ", ".join(sorted(path.stem for path in BENCHMARKS.glob("*.py")))
    done = subprocess.run(
        [sys.executable, "-c", f"import {names}"],
        cwd=BENCHMARKS,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert not done.stdout
