"""A program that runs for a minute: recording it, and every command on that."""
from pathlib import Path

from benchmarks.commands import time_all

COMMAND = "xz -6 -T1 -c"


def run(bench):
    seconds = bench.execute(f"{COMMAND} text")
    command = COMMAND + " text" * round((6 if bench.quick else 60) / seconds)
    native, traced = bench.compare(
        command, f"vtrace record --source soft --strict -o minute.data -- {command}", runs=1)
    bench.figure("record", traced / native, "x native",
                 f"native {native:.0f} s; {Path('minute.data').stat().st_size / 1e6:.0f} MB")
    time_all(bench, "minute", "minute.data")
    Path("minute.data").unlink()
