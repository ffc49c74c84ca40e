"""`python -m benchmarks [NAME...]` runs `run_benchmark()` of each `bench_NAME.py`, or of all."""

import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.results import print_results

# Results are for one thread. This must be set before NumPy loads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

available_names = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*")
)
names = sys.argv[1:] or sorted(available_names, key=lambda name: name == "soak")
if unknown := set(names) - set(available_names):
    sys.exit(f"No benchmark {', '.join(sorted(unknown))}. There are: {', '.join(available_names)}")
if len(names) == 1:
    start_s = time.monotonic()
    all_met = print_results(names[0], import_module(f"benchmarks.bench_{names[0]}").run_benchmark())
    print(f"{names[0]} took {time.monotonic() - start_s:.0f} s")
    sys.exit(not all_met)
# A process each, so that neither a crash nor a grown heap reaches the next.
if failed := [
    name for name in names if subprocess.call([sys.executable, "-m", "benchmarks", name])
]:
    sys.exit(f"Missed a target, or did not finish: {', '.join(failed)}")
