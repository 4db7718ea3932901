"""A warmed-up JVM: what a round of its work costs under the default budget, and traced in full."""
import statistics
import subprocess
import time

WARM_UP_SECONDS = 4
SECONDS = 2


def mean_round(rounds, skipped=0.0):
    """Of the rounds that end in the next seconds."""
    time.sleep(skipped)
    rounds.readlines()
    time.sleep(SECONDS)
    return statistics.mean(int(line) for line in rounds.readlines()[1:-1])


def slowdown(rounds, pid, options):
    before = mean_round(rounds)
    with subprocess.Popen(f"vtrace record -p {pid} {options}".split(), stderr=subprocess.PIPE) as tracer:
        tracer.stderr.readline()
        traced = mean_round(rounds, skipped=1)
        tracer.terminate()
    return traced / before


def run(bench):
    with open("rounds", "w") as out, open("rounds") as rounds, subprocess.Popen(
            ["java", "-cp", bench.program("jvm"), "Busy", "0"], stdin=subprocess.PIPE, stdout=out) as target:
        time.sleep(WARM_UP_SECONDS)
        budgeted, full = (statistics.median(slowdown(rounds, target.pid, options) for _ in range(bench.runs))
                          for options in ("", "--full"))
    bench.figure("JVM, default budget", 100 * (budgeted - 1), "% slower", "JPortal 4-16%", at_most=2)
    bench.figure("JVM, full trace", full, "x native", at_most=5)
