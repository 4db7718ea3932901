#!/usr/bin/python3 -B
"""Compares `vtrace script bytecodes` with the oracle's steps, for the programs of Flows.java.

A program's rounds repeat with a period of 16, so the oracle needs to step through only a few. Each
of the last rounds that vtrace lists is aligned with its like by their longest common subsequence.
Prints for each program: the share of all listed bytecodes that are right, the same for those listed
as certain, the share of the true ones that are listed as certain and right, and the share of the
lines that are marked as ambiguous.
"""
import json
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

PERIOD = 16
MARK = "Flows.mark@0"
COMPARED_ROUNDS = 4 * PERIOD


def true_rounds(name):
    text = re.sub(r"\.0x[0-9a-f]+|(?<=\$Lambda)\$\d+", "", Path(name).read_text()).replace("/", ".")
    return [part.split() for part in text.split(MARK + "\n")[1:]][PERIOD:2 * PERIOD]


def listed_rounds(tid):
    """The last rounds, and how many there were in all."""
    listing = subprocess.run(f"vtrace script bytecodes --thread {tid} | awk '$4 == \"{MARK}\" "
                             "{ rounds++; if (rounds % 1024 == 0) n = 0 } { lines[n++] = $3 \" \" $4 }"
                             "END { print rounds; for (i = 0; i < n; i++) print lines[i] }'",
                             shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout
    count, _, rest = re.sub(r"(?<=\$Lambda)\$\d+", "", listing).partition("\n")
    rounds = re.split(rf"\S+ {re.escape(MARK)}\n", rest)[1:-1]
    # JVMTI reports no step that stays in its place, as two returns of a recursion do.
    return [[line.split() for line, _ in groupby(part.splitlines())]
            for part in rounds], int(count) - 1


def common(ours, theirs):
    """The length of their longest common subsequence, with a row of the table as one number."""
    places = {}
    for at, item in enumerate(theirs):
        places[item] = places.get(item, 0) | 1 << at
    row = ones = (1 << len(theirs)) - 1
    for item in ours:
        matches = row & places.get(item, 0)
        row = (row + matches | row - matches) & ones
    return len(theirs) - bin(row).count("1")


def measure(name, tid, rounds):
    truth = true_rounds(name)
    listed, count = listed_rounds(tid)
    assert count == rounds, f"{name}: {count} rounds are listed, and {rounds} ran"
    right = certain_right = shown = certain = true = lines = 0
    # The very last round ends in another way than the oracle's.
    for back, lines_of_round in enumerate(reversed(listed[-COMPARED_ROUNDS:-1]), 2):
        theirs = truth[(rounds - back) % PERIOD]
        ours = [place for mark, place in lines_of_round if mark != "#"]
        sure = [place for mark, place in lines_of_round if mark in ("I", "C")]
        right += common(ours, theirs)
        certain_right += common(sure, theirs)
        shown, certain, true = shown + len(ours), certain + len(sure), true + len(theirs)
        lines += len(lines_of_round)
    return {"right": right / shown, "accuracy": certain_right / certain,
            "coverage": certain_right / true, "ambiguous": 1 - certain / lines}


def main():
    rounds, *names = sys.argv[1:]
    threads = json.loads(subprocess.check_output(["vtrace", "report", "threads", "--json"]))["rows"]
    tids = {thread["name"]: thread["tid"] for thread in threads}
    print(json.dumps({"rows": [{"program": name, **measure(name, tids[name], int(rounds))}
                               for name in names]}))


if __name__ == "__main__":
    main()
