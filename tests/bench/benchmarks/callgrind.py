"""Recording and then reporting, against callgrind with jumps on and callgrind_annotate."""


def run(bench):
    ratios = []
    for name, command in bench.workloads().items():
        ours = sum(bench.compare(f"vtrace record --source soft -o both.data -- {command}",
                                 "vtrace report -i both.data"))
        theirs = sum(bench.compare(
            f"valgrind --tool=callgrind --collect-jumps=yes --callgrind-out-file=out {command}",
            "callgrind_annotate out", runs=1))
        ratios.append(theirs / ours)
        bench.figure(f"record+report {name}", ratios[-1], "x callgrind",
                     f"{ours:.2f} s; callgrind {theirs:.1f} s")
    bench.mean("record+report", ratios, "x callgrind", at_least=5)
