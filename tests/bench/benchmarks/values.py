"""The cost of sampling values: inline, by default, and through uprobes under a budget."""
import os
import shlex
import shutil
import statistics

RECORD = "vtrace record -o values.data "


def call_ns(bench, *commands):
    """For each command, the medians of what the caller prints: its mean and its typical call."""
    runs = [[[float(word) for word in bench.output(command).split()[-2:]] for command in commands]
            for _ in range(bench.runs)]
    return [[statistics.median(column) for column in zip(*results)] for results in zip(*runs)]


def bpftrace_ns(bench, caller, function):
    command = f"{caller} {function} 300000 0"
    script = f"uprobe:{caller}:{function} /pid == cpid/ {{ @n = hist(arg0); }} END {{ clear(@n); }}"
    native, probed = call_ns(bench, command, f"bpftrace -q -e {shlex.quote(script)} -c '{command}'")
    return probed[0] - native[0]


def inline_sample(bench, caller):
    command = f"{caller} stepped 20000000 0"
    plain, sampled = call_ns(
        bench, f"{RECORD} --source soft --no-values -- {command}",
        f"{RECORD} --source soft -V stepped:arg1 --value-period 1 -- {command}")
    peer = "bpftrace needs root"
    if os.geteuid() == 0 and shutil.which("bpftrace"):
        peer = "bpftrace " + ", ".join(f"{bpftrace_ns(bench, caller, site):,.0f} {site}"
                                       for site in ("emulated", "stepped"))
    bench.figure("inline sample", sampled[0] - plain[0], "ns", peer, at_most=25)


def default_values(bench):
    for name, command in bench.workloads(["indexer"]).items():
        plain, sampled = bench.compare(f"{RECORD} --source soft --no-values -- {command}",
                                       f"{RECORD} --source soft -- {command}")
        bench.figure(f"default values, {name}", 100 * (sampled / plain - 1), "% more",
                     f"{plain:.2f} s without", at_most=5)


def uprobe_budget(bench, caller):
    """Bursts are too rare to touch the median stretch, so it gives the speed of the same run."""
    for site in ("emulated", "stepped"):
        command = f"{caller} {site} 30000000 16"
        native, probed = call_ns(
            bench, command, f"{RECORD} --source none --budget 2 -V {site}:arg1 -- {command}")
        slowdown = probed[0] / probed[1] - native[0] / native[1]
        samples = bench.rows("values -i values.data")[0]["samples"]
        bench.figure(f"uprobe budget, {site}", 100 * slowdown, "% slower",
                     f"{1000 / native[1]:.1f} M calls/s, {samples:,} samples", at_most=2)


def run(bench):
    caller = bench.program("values/caller")
    inline_sample(bench, caller)
    default_values(bench)
    if os.geteuid() == 0:
        uprobe_budget(bench, caller)
