"""`record --memory` and its two analyses: their cost, and how near windows come to the whole."""
import contextlib
import json
import os
import statistics
from pathlib import Path

from benchmarks.attach import running
from inputs import WARM

RECORD = "vtrace record --strict -o {}.data --memory{} -- {}"
VIEWS = "waste", "memory"
CACHEGRIND = "valgrind --tool=cachegrind --cache-sim=yes --cachegrind-out-file=cachegrind.out "


def waste(bench, recording):
    """Each kind's fraction, and the ten costliest sites."""
    report = json.loads(bench.output(f"vtrace report waste -i {recording} --top 10 --json"))
    return ([kind["fraction"] for kind in report["kinds"]],
            {(row["kind"], row["function"], row["line"] or row["address"]) for row in report["rows"]})


def accuracy(bench, name, command):
    bench.execute(RECORD.format("full", "=full --max-size 20G", command))
    fractions, sites = waste(bench, "full.data")
    os.unlink("full.data")
    errors, matches = [], []
    for _ in range(bench.runs):
        bench.execute(RECORD.format("windows", "", command))
        estimates, likely = waste(bench, "windows.data")
        errors += [100 * abs(estimate - fraction) for fraction, estimate in zip(fractions, estimates)]
        matches.append(len(sites & likely))
    bench.figure(f"worst fraction {name}", max(errors), "points off", "in any run", at_most=3)
    bench.figure(f"top 10 sites {name}", statistics.median_low(matches), "the same",
                 f"{min(matches)} to {max(matches)}", at_least=8)


def windows_cost(bench, name, command):
    native, windows = bench.compare(command, RECORD.format("windows", "", command))
    bench.figure(f"windows {name}", windows / native, "x native")
    if not bench.quick:
        accuracy(bench, name, command)
    return windows / native


def cut_inputs():
    """Writes inputs that take about a tenth of the work to ./cut."""
    Path("cut").mkdir(exist_ok=True)
    for name in "text", "text2":
        whole = Path(name).read_bytes()
        Path("cut", name).write_bytes(whole[:len(whole) // 10])
    for name in "sort.lua", "index.sql", "words.py":
        Path("cut", name).write_text(
            Path(name).read_text().replace("00000", "0000").replace("fib(31)", "fib(26)"))


def remove_recording():
    Path("full.data.old").unlink(missing_ok=True)


def full_cost(bench, name, command):
    native, full = bench.compare(command, RECORD.format("full", "=full", command), runs=3, before=remove_recording)
    bench.figure(f"full {name}", full / native, "x native",
                 f"{os.path.getsize('full.data') / 1e6:.0f} MB")
    *analyses, peer = bench.compare(*(f"vtrace report {view} -i full.data" for view in VIEWS),
                                    CACHEGRIND + command, runs=3)
    for view, taken in zip(VIEWS, analyses):
        bench.figure(f"report {view} {name}", taken / peer, "x cachegrind", f"{taken:.1f} s")
    return full / native, analyses[0] / peer, analyses[1] / peer


def attach(bench):
    with running("lua5.4 -e 'for i = 1, 1000 do dofile(\"sort.lua\") end'") as busy:
        bench.execute(f"vtrace record --memory -o windows.data -p {busy.pid} --duration 5s")
    bench.figure("windows on attach", bench.rows("summary -i windows.data")[0]["overhead_percent"],
                 "%", "as the budget observes it", at_most=2)


def threads(bench):
    slowdowns, traces = [], []
    for count in 1, 2:
        command = f"{bench.program('bench/stencil')} {count}"
        native, trace, windows = bench.compare(command, f"vtrace record -o trace.data -- {command}",
                                               RECORD.format("windows", "", command))
        slowdowns.append(windows / native)
        traces.append(trace / native)
    bench.figure("windows, OpenMP on two threads", slowdowns[1], "x native",
                 f"{slowdowns[0]:.2f} on one; with no windows {traces[1]:.2f} and {traces[0]:.2f}",
                 at_most=round(slowdowns[0], 2))


def run(bench):
    workloads = bench.workloads(WARM).items()
    bench.mean("windows", [windows_cost(bench, *each) for each in workloads], "x native", at_most=3)
    cut_inputs()
    with contextlib.chdir("cut"):
        results = [full_cost(bench, *each) for each in workloads]
    goals = [("full", "x native", 25), ("report waste", "x cachegrind", 2),
             ("report memory", "x cachegrind", 2)]
    for (name, unit, goal), ratios in zip(goals, zip(*results)):
        bench.mean(name, ratios, unit, at_most=goal)
    if not bench.chosen:
        threads(bench)
        attach(bench)
