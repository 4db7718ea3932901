"""Each aggregate view against `report functions`, whole process."""

VIEWS = ("summary", "tree", "paths", "loops", "branches", "lines", "inlined", "mix", "waits",
         "annotate", "threads")


def run(bench):
    for name in bench.workloads(["gzip", "lua", "sqlite", "indexer", "cc1"]):
        recording = bench.recording(name)
        base, *times = bench.compare(*(f"vtrace report {view} -i {recording}"
                                       for view in ("functions", *VIEWS)))
        ratios = sorted(((time / base, view) for time, view in zip(times, VIEWS)), reverse=True)
        rest = ", ".join(f"{view} {ratio:.1f}" for ratio, view in ratios)
        bench.figure(f"slowest view {name}", ratios[0][0], "x functions",
                     f"functions {base:.2f} s; {rest}", at_most=3)
