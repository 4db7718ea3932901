"""How right stacks and `--recover` are, with random holes cut out of real traces."""

MEAN_HOLE_BLOCKS = 200
BLOCKS = 2_000_000


def run(bench):
    for percent in (1, 10):
        stacks, edges = [], []
        for name in bench.workloads():
            shares = bench.output([bench.program("decoder/holes"), bench.recording(name),
                                   str(percent), str(MEAN_HOLE_BLOCKS), str(BLOCKS)]).split()
            stacks.append(100 * float(shares[0]))
            edges.append(100 * float(shares[2]))
            bench.figure(f"recovered at {percent}% loss {name}", edges[-1], "%",
                         f"whole stack right for {stacks[-1]:.1f}% of what was traced")
        bench.figure(f"recovered at {percent}% loss", sum(edges) / len(edges), "%",
                     f"JPortal 80%; whole stack right for {sum(stacks) / len(stacks):.1f}%")
