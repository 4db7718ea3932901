"""Recording and reporting programs that nothing was tuned to."""
import os
import shlex
from pathlib import Path

from benchmarks.record import measure

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"


def prepare(bench):
    os.environ["GOCACHE"] = os.path.abspath("go-cache")
    bench.execute(["rustc", "-O", "-g", WORKLOADS / "routes.rs"])
    bench.execute(["go", "build", WORKLOADS / "archive.go"])
    bench.execute(["g++", "-O2", "-g3", "-static-libstdc++", WORKLOADS / "grammar.cc", "-o", "grammar"])
    return {"perl": shlex.join(["perl", str(WORKLOADS / "ledger.pl")]),
            "node": shlex.join(["node", str(WORKLOADS / "orders.js")]),
            "rust": "./routes", "go": "./archive", "c++": "./grammar",
            "64-threads": "xz -1 -T64 --block-size=256K -c text text"}


def show(bench, name, command):
    native, traced, size = measure(bench, name, command)
    bench.figure(f"record {name}", traced / native, "x native",
                 f"native {native:.2f} s; {size:.0f} MB")
    summary, = bench.compare(f"vtrace report -i {name}.data")
    bench.figure(f"summary {name}", summary / native, "x native",
                 f"{summary:.2f} s; {summary / traced:.2f} x the traced run", at_most=1)
    return traced / native


def run(bench):
    bench.mean("record, untuned", [show(bench, *workload) for workload in prepare(bench).items()],
               "x native", at_most=2.5)
