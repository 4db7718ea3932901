"""Peak memory of the whole process tree, the target included."""
from pathlib import Path

from inputs import LONG, WARM


def run(bench):
    for name, command in bench.workloads([*WARM, "indexer", "cc1", *LONG]).items():
        native = bench.peak_mb(command)
        record = bench.peak_mb(f"vtrace record --source soft --strict -o memory.data -- {command}")
        bench.figure(f"memory, record {name}", record, "MB", f"native {native:.0f}", at_most=256)
        for view in ("functions", "summary"):
            bench.figure(f"memory, {view} {name}",
                         bench.peak_mb(f"vtrace report {view} -i memory.data"), "MB", at_most=512)
        Path("memory.data").unlink()
