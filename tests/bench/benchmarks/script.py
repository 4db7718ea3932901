"""`script branches` against `perf script --itrace=b`, on one exported trace."""

# perf lists a million or two branches a second, so the whole of a workload would take minutes.
SHORT = {"gzip": "gzip -9 -c /usr/include/elf.h",
         "lua": "lua5.4 -e 'local t = {} for i = 1, 5000 do t[i] = i * 7919 % 5003 end table.sort(t)'"}


def run(bench):
    for name in bench.workloads(SHORT):
        bench.output(f"vtrace record --source soft -o short.data -- {SHORT[name]}")
        bench.output("vtrace export perf -i short.data -o short.perf")
        ours, theirs = bench.compare("vtrace script branches -i short.data",
                                     "perf script -i short.perf --itrace=b")
        bench.figure(f"script branches {name}", theirs / ours, "x perf",
                     f"{ours:.2f} s; perf {theirs:.2f} s", at_least=5)
