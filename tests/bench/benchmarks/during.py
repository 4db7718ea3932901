"""A batch job that computes for a minute before a short phase, natively and under --during."""

CALIBRATION_ROUNDS = 200_000


def run(bench):
    batch = bench.program("cli/batch")
    seconds = bench.execute([batch, 100, CALIBRATION_ROUNDS])
    command = f"{batch} 100 {int(CALIBRATION_ROUNDS * (5 if bench.quick else 60) / seconds)}"
    native, traced = bench.compare(
        command, f"vtrace record --source soft --strict --during phase -o phase.data -- {command}",
        runs=1)
    instructions = bench.rows("summary -i phase.data")[0]["instructions"]
    bench.figure("record --during", 100 * (traced / native - 1), "% slower",
                 f"native {native:.1f} s; {instructions:,} instructions recorded", at_most=5)
