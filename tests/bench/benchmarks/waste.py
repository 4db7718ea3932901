"""`record --memory` and its two analyses: their cost, and how near windows come to the whole."""
import json
import os

from inputs import WARM

RECORD = "vtrace record --strict -o {}.data --memory{} -- {}"
CACHEGRIND = "valgrind --tool=cachegrind --cache-sim=yes --cachegrind-out-file=cachegrind.out "


def waste(bench, recording):
    seconds, text = bench.timed_output(f"vtrace report waste -i {recording} --top 10 --json")
    report = json.loads(text)
    return (seconds, [kind["fraction"] for kind in report["kinds"]],
            {(row["kind"], row["function"], row["line"] or row["address"]) for row in report["rows"]})


def measure(bench, name, command):
    native, windows = bench.compare(command, RECORD.format("windows", "", command))
    bench.figure(f"windows {name}", windows / native, "x native")
    full = bench.execute(RECORD.format("full", "=full --max-size 20G", command))
    bench.figure(f"full {name}", full / native, "x native",
                 f"{os.path.getsize('full.data') / 1e9:.1f} GB")

    seconds, fractions, sites = waste(bench, "full.data")
    _, estimates, likely = waste(bench, "windows.data")
    errors = [100 * (estimate - fraction) for fraction, estimate in zip(fractions, estimates)]
    bench.figure(f"worst fraction {name}", max(map(abs, errors)), "points off",
                 " ".join(f"{error:+.1f}" for error in errors), at_most=3)
    bench.figure(f"top 10 sites {name}", len(sites & likely), "the same", at_least=8)

    analyses = seconds, bench.execute("vtrace report memory -i full.data")
    os.unlink("full.data")
    peer = bench.execute(CACHEGRIND + command)
    for view, taken in zip(("waste", "memory"), analyses):
        bench.figure(f"report {view} {name}", taken / peer, "x cachegrind", f"{taken:.1f} s")
    return windows / native, full / native, analyses[0] / peer, analyses[1] / peer


def threads(bench):
    slowdowns = []
    for count in 1, 2:
        command = f"{bench.program('bench/stencil')} {count}"
        native, windows = bench.compare(command, RECORD.format("windows", "", command))
        slowdowns.append(windows / native)
    bench.figure("windows, OpenMP on two threads", slowdowns[1], "x native",
                 f"{slowdowns[0]:.2f} on one", at_most=round(slowdowns[0], 2))


def run(bench):
    results = [measure(bench, name, command) for name, command in bench.workloads(WARM).items()]
    goals = [("windows", "x native", 3), ("full", "x native", 25),
             ("report waste", "x cachegrind", 2), ("report memory", "x cachegrind", 2)]
    for (name, unit, goal), ratios in zip(goals, zip(*results)):
        bench.mean(name, ratios, unit, at_most=goal)
    if not bench.chosen:
        threads(bench)
