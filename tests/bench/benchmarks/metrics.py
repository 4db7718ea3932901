"""`vtrace watch`: what an exact count costs, how soon it shows, and how good the forecast is."""
import json
import os
import shlex
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks.values import call_ns

WATCH = "vtrace watch --json --interval 1h --metrics count.vtm "
COUNT = 'metric count {{ foreach f in functions("{}") {{ at f.entry {{ add 1; }} }} }}'


def probed_ns(bench, command):
    """The mean call, from the line that the caller prints among the watch's."""
    def once():
        lines = bench.output(command).splitlines()
        return float(next(line for line in lines if line[:1].isdigit()).split()[0])
    return statistics.median(once() for _ in range(bench.runs))


def cost(bench, caller, site, source):
    command = f"{caller} {site} {20000000 if source == 'soft' else 300000} 16"
    native = call_ns(bench, command)[0][0]
    ours = probed_ns(bench, f"{WATCH} --source {source} -- {command}") - native
    if source == "soft":
        bench.figure("counting under soft", ours, "ns a call", f"{1000 / native:.0f} M calls/s", at_most=50)
        return
    script = f"uprobe:{caller}:{site} /pid == cpid/ {{ @n = count(); }}"
    theirs = probed_ns(bench, f"bpftrace -q -e {shlex.quote(script)} -c '{command}'") - native
    bench.figure(f"counting with uprobes, {site}", ours / theirs, "x bpftrace",
                 f"{ours:.0f} ns against {theirs:.0f}", at_most=1.25)


def attached(bench, caller, source):
    """The forecast is for a function that is called some 200,000 times a second."""
    command = f"{caller} stepped 200000 1000"
    with subprocess.Popen(shlex.split(f"{caller} stepped 100000000 1000")) as target:
        start = time.perf_counter()
        with subprocess.Popen(shlex.split(f"{WATCH} --source {source} -p {target.pid}"),
                              stdout=subprocess.PIPE) as watch:
            watch.stdout.readline()
            first = time.perf_counter() - start
            watch.terminate()
        forecast = json.loads(bench.output(f"{WATCH} --source {source} --dry-run -p {target.pid}"))
        report = json.loads(bench.output(
            f"{WATCH} --source {source} --full --duration 2s -p {target.pid}").splitlines()[-1])
        target.terminate()
    bench.figure(f"first output, {source}", 1000 * first, "ms", at_most=300)
    spent = report["rows"][-1]["value"]
    observed = spent / (report["seconds"] - spent)
    timed = probed_ns(bench, f"{WATCH} --source {source} -- {command}") / call_ns(bench, command)[0][0] - 1
    ratio = forecast["slowdown"] / observed
    bench.figure(f"forecast, {source}", max(ratio, 1 / ratio), "x off",
                 f"predicted {forecast['slowdown']:.0%}, observed {observed:.0%}, timed {timed:.0%}",
                 at_most=2)


def run(bench):
    caller = bench.program("values/caller")
    sources = ["soft"] + ["uprobes"] * (os.geteuid() == 0)
    for source in sources:
        for site in ["stepped"] if source == "soft" else ["emulated", "stepped"]:
            Path("count.vtm").write_text(COUNT.format(site))
            cost(bench, caller, site, source)
        attached(bench, caller, source)
