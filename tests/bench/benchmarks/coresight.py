"""Decoding CoreSight: against `perf script` on the same perf.data, and against OpenCSD alone."""
import os
from pathlib import Path

ENCODER = Path(__file__).resolve().parents[2] / "import" / "tools" / "coresight.py"
REPORT = "vtrace report functions -i "


def against_opencsd(bench, name, path):
    instructions = bench.rows(f"summary -i {path}")[0]["instructions"]
    fast, reference = bench.compare(f"{REPORT}{path} -j 1", f"{REPORT}{path} -j 1 --decoder reference")
    bench.figure(f"{name}, one thread", instructions / fast / 1e6, "M instr/s")
    bench.figure(f"{name} over OpenCSD", reference / fast, "x",
                 f"--decoder reference {reference:.2f} s", at_least=2)


def run(bench):
    bench.output([ENCODER, "-o", "etm.data", "--stretch", 500000, "--processes", 10,
                  bench.program("import/words"), 3000])
    ours, = bench.compare(REPORT + "etm.data")
    perf, = bench.compare("perf script -i etm.data --itrace=b", runs=1)
    bench.figure("coresight over perf script", perf / ours, "x",
                 f"perf {perf:.2f} s, vtrace {ours:.3f} s", at_least=10)
    against_opencsd(bench, "coresight", "etm.data")

    juno = Path(os.environ.get("VTRACE_TEST_TRACES", "/nonexistent"), "coresight/bugfix-exact-match")
    if juno.exists():
        against_opencsd(bench, "juno-cc1", juno)
    else:
        print("juno-cc1 is skipped: it is not in VTRACE_TEST_TRACES")
