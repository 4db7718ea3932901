"""`report functions`, whole process, against libipt's block decoder on the same trace."""
import glob
import shutil

from harness import Failure


def libipt_seconds(bench, recording, instructions):
    bench.output(f"vtrace export pt -i {recording} -o exported")
    seconds, count = bench.timed_output([bench.program("exact/ptcheck"),
                                         *glob.glob("exported/*.pt")])
    shutil.rmtree("exported")
    if int(count) != instructions:
        raise Failure(f"{recording}: libipt finds {int(count)} instructions, vtrace {instructions}")
    return seconds


def measure(bench, name):
    """How many times faster than libipt one thread is, and two threads and two processes than one."""
    recording = bench.recording(name)
    instructions = bench.rows(f"summary -i {recording}")[0]["instructions"]
    report = f"vtrace report functions -i {recording}"
    one, two, pair = bench.compare(f"{report} -j1", f"{report} -j2",
                                   ["sh", "-c", f"{report} -j1 & {report} -j1 && wait $!"])
    speed = f"{one:.2f} s, {instructions / one / 1e6:.0f} M instructions/s"
    ahead = None
    if not bench.quick:
        libipt = libipt_seconds(bench, recording, instructions)
        ahead = libipt / one
        bench.figure(f"report -j1 {name}", ahead, "x libipt",
                     f"{speed}; libipt {instructions / libipt / 1e6:.0f} M")
    bench.figure(f"report -j2 {name}", one / two, "x -j1",
                 f"two separate processes {2 * one / pair:.2f}" + f"; -j1: {speed}" * bench.quick)
    return ahead, one / two, 2 * one / pair


def run(bench):
    warm = [measure(bench, name) for name in bench.workloads()]
    bench.mean("report -j1", [ahead for ahead, _, _ in warm if ahead], "x libipt", at_least=15)
    bench.mean("report -j2", [scaling for _, scaling, _ in warm], "x -j1", at_least=1.6)
    bench.mean("two separate processes", [bound for _, _, bound in warm], "x -j1")
    for name in bench.workloads(["indexer", "cc1"]):
        measure(bench, name)
