"""Timing, memory and the printing of figures, for the files in benchmarks/.

A command is a list of arguments or a string that shlex splits: no shell takes part in a timing.
It runs in a scratch folder with the built vtrace first on PATH, and its output is thrown away.
"""
import ctypes
import json
import os
import platform
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import inputs

MB = 1e6
PR_SET_CHILD_SUBREAPER = 36

geometric_mean = statistics.geometric_mean


class Failure(Exception):
    pass


def describe_machine():
    model = next((line.split(":")[1].strip() for line in open("/proc/cpuinfo")
                  if line.startswith("model name")), platform.machine())
    return (f"{model}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}, "
            f"load average {os.getloadavg()[0]:.1f}")


def arguments(command):
    return shlex.split(command) if isinstance(command, str) else [str(word) for word in command]


def read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def descendants():
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        fields = read_proc(pid, "stat").rpartition(")")[2].split()
        if fields:
            children.setdefault(fields[1], []).append(pid)
    found = children.get(str(os.getpid()), [])
    for pid in found:
        found += children.get(pid, [])
    return found


def proportional_bytes(pid):
    return sum(1024 * int(line.split()[1]) for line in read_proc(pid, "smaps_rollup").splitlines()
               if line.startswith("Pss:"))


class Bench:
    def __init__(self, options):
        self.build = options.build
        self.runs = options.runs
        self.quick = options.quick
        self.chosen = options.workload
        self.met = 0
        self.missed = []
        self.recorded = set()
        os.environ["PATH"] = f"{self.build}/cli:{os.environ['PATH']}"
        os.environ.pop("DEBUGINFOD_URLS", None)
        # A process that leaves its parent still counts towards the tree's memory.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.commands = inputs.prepare(self.build)
        for name in set(self.chosen or []) - set(self.commands):
            raise SystemExit(f"no workload is named {name}: choose from {', '.join(self.commands)}")

    def program(self, path):
        """A program that meson built under tests/."""
        return str(self.build / "tests" / path)

    def workloads(self, names=inputs.WARM):
        """The command of each of @names that the user did not rule out."""
        return {name: self.commands[name] for name in names
                if not self.chosen or name in self.chosen}

    def recording(self, name):
        """A default recording of a workload, made once."""
        if name not in self.recorded:
            self.output(f"vtrace record --source soft -o {name}.data -- {self.commands[name]}")
            self.recorded.add(name)
        return f"{name}.data"

    def execute(self, command, stdout=subprocess.DEVNULL, while_running=None):
        """Returns the seconds that @command took."""
        words = arguments(command)
        with tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            try:
                process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=stdout,
                                           stderr=errors)
            except OSError as error:
                raise Failure(error) from error
            while while_running and process.poll() is None:
                while_running()
            status = process.wait()
            seconds = time.perf_counter() - start
            if status:
                errors.seek(0)
                raise Failure(f"`{shlex.join(words)}` exited with {status}:\n"
                              + errors.read()[-2000:].decode(errors="replace"))
        return seconds

    def timed_output(self, command):
        """The seconds that one run took, and what it printed."""
        with tempfile.TemporaryFile("w+", errors="replace") as out:
            seconds = self.execute(command, out)
            out.seek(0)
            return seconds, out.read()

    def output(self, command):
        return self.timed_output(command)[1]

    def rows(self, report_arguments):
        """The rows of `vtrace report ARGUMENTS --json`."""
        return json.loads(self.output(f"vtrace report {report_arguments} --json"))["rows"]

    def compare(self, *commands, runs=None, before=None):
        """The median seconds of each command. They take turns, so that noise hits all alike.

        @before is called ahead of every run, outside the timing.
        """
        samples = [[] for _ in commands]
        for _ in range(runs or self.runs):
            for command, seconds in zip(commands, samples):
                if before:
                    before()
                seconds.append(self.execute(command))
        return [statistics.median(seconds) for seconds in samples]

    def peak_mb(self, command):
        """The most memory that @command and all its descendants held at once, in an untimed run."""
        peak = 0

        def sample():
            nonlocal peak
            peak = max(peak, sum(map(proportional_bytes, descendants())))
            time.sleep(0.005)

        self.execute(command, while_running=sample)
        return peak / MB

    def figure(self, name, value, unit, peer="", at_most=None, at_least=None):
        verdict = ""
        if at_most is not None or at_least is not None:
            met = value <= at_most if at_most is not None else value >= at_least
            goal = f"<= {at_most:g}" if at_most is not None else f">= {at_least:g}"
            verdict = f"{goal} {'ok' if met else 'MISSED'}"
            self.met += met
            if not met:
                self.missed.append(f"{name}: {value:.2f} {unit}, goal {goal}")
        print(f"{name:<34}{value:>9.2f} {unit:<12} {verdict:<15} {peer}".rstrip(), flush=True)

    def mean(self, name, values, unit, **rest):
        """Prints the geometric mean of @values, unless there are too few to have one."""
        if len(values) > 1:
            self.figure(f"{name}, geometric mean", geometric_mean(values), unit, **rest)
