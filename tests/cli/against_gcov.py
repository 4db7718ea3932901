"""Compares lines.json and branches.json, in the current folder, with gcov.json."""
import collections
import json

gcov = json.load(open("gcov.json"))["files"][0]["lines"]
lines = {row["line"]: row["count"] for row in json.load(open("lines.json"))["rows"]}
branches = collections.defaultdict(list)
for row in json.load(open("branches.json"))["rows"]:
    if not row["targets"]:
        branches[row["line"]] += [row["taken"], row["not_taken"]]

source = open("enough.c").read().splitlines()
wrong = []
outcomes = 0
for line in gcov:
    number = line["line_number"]
    # va_end() compiles to nothing, and a variadic prologue has a branch that the source does not.
    if "va_end(" in source[number - 1] or "...)" in source[number - 1]:
        continue
    if lines.get(number, 0) != line["count"]:
        wrong.append(f"line {number}: {lines.get(number, 0)}, and gcov has {line['count']}")
    # Which of two outcomes is the taken one is up to the layout, and vtrace lists only what ran.
    theirs = sorted(branch["count"] for branch in line["branches"] if branch["count"])
    ours = sorted(count for count in branches[number] if count)
    outcomes += len(theirs)
    if ours != theirs:
        wrong.append(f"branches of line {number}: {ours}, and gcov has {theirs}")

assert len(gcov) > 150 and outcomes > 80, (len(gcov), outcomes)
assert not wrong, "\n".join(wrong)
print(f"{len(gcov)} lines and {outcomes} branch outcomes agree with gcov")
