"""Every view, listing and export, on a tiny recording and on large ones."""
import shutil
from pathlib import Path

from benchmarks import untuned
from harness import Failure

VIEWS = ("summary", "tree", "paths", "waits", "annotate", "loops", "branches", "lines", "inlined",
         "mix", "threads", "gaps", "values", "why", "calls --function malloc",
         "metrics --metrics calls", "--html page.html")
EXPORTS = ("perfetto", "folded", "pprof", "callgrind", "lcov", "bolt", "autofdo", "perf", "pt")


def commands(recording):
    yield from (f"report {view} -i {recording}" for view in VIEWS)
    yield from (f"export {form} -o exported/{form} -i {recording}" for form in EXPORTS)
    yield f"script --top 1000 -i {recording}"
    yield f"diff {recording} {recording}"


def time_all(bench, name, recording):
    base = bench.execute(f"vtrace report functions -i {recording}")
    bench.figure(f"report functions, {name}", base, "s")
    for command in commands(recording):
        label = command.split(" -")[0] + " --html" * ("html" in command)
        Path("exported").mkdir()
        try:
            seconds = bench.execute(f"vtrace {command}")
            bench.figure(f"{label}, {name}", seconds / base, "x functions", f"{seconds:.2f} s")
        except Failure as refusal:
            # Some need symbols or lines, which a stripped program lacks.
            print(f"{label}, {name}: {refusal}", flush=True)
        shutil.rmtree("exported")


def run(bench):
    bench.commands["tiny"] = f"{bench.commands['indexer'].removesuffix('text')} words.py"
    others = {} if bench.quick else untuned.prepare(bench)
    bench.commands |= others
    for name in bench.workloads(["tiny", "indexer", *others]):
        time_all(bench, name, bench.recording(name))
