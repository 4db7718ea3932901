"""Decoding CoreSight: against `perf script` on the same perf.data, and against OpenCSD alone."""
import configparser
import os
from pathlib import Path

from harness import Failure

ENCODER = Path(__file__).resolve().parents[2] / "import" / "tools" / "coresight.py"
REGISTERS = ["trctraceidr", "trcconfigr", "trcidr0", "trcidr1", "trcidr2"]
REPORT = "vtrace report functions -i "


def opencsd_command(bench, frames, unit, core):
    """OpenCSD counting the instructions of one trace unit in a snapshot, with no stacks."""
    ini = configparser.ConfigParser()
    ini.read([unit, core])
    registers = {key.partition("(")[0]: value for key, value in ini["regs"].items()}
    command = [bench.program("import/opencsd-count"), frames, *map(registers.get, REGISTERS)]
    for dump in (ini[name] for name in ini if name.startswith("dump")):
        start = int(dump["address"], 16) - int(dump.get("offset", "0"), 16)
        command += [core.with_name(dump["file"]), start]
    return command


def against_opencsd(bench, name, folder, *files):
    peer = opencsd_command(bench, *(folder / file for file in files))
    instructions = bench.rows(f"summary -i {folder}")[0]["instructions"]
    if int(bench.output(peer)) != instructions:
        raise Failure(f"OpenCSD and vtrace count different instructions in {folder}")
    ours, theirs = bench.compare(f"{REPORT}{folder} -j 1", peer)
    bench.figure(f"{name} over OpenCSD, one thread", theirs / ours, "x",
                 f"{instructions / ours / 1e6:.0f} against {instructions / theirs / 1e6:.0f} "
                 "M instructions/s", at_least=2)


def run(bench):
    def encode(*options):
        bench.output([ENCODER, *options, "--stretch", 500000, "--processes", 10,
                      bench.program("import/words"), 3000])

    encode("-o", "etm.data")
    ours, = bench.compare(REPORT + "etm.data")
    perf, = bench.compare("perf script -i etm.data --itrace=b", runs=1)
    bench.figure("words over perf script", perf / ours, "x",
                 f"perf {perf:.2f} s, vtrace {ours:.3f} s", at_least=10)

    encode("-o", "etm", "--form", "snapshot")
    against_opencsd(bench, "words", Path("etm"), "trace.bin", "etm.ini", "cpu.ini")

    traces = os.environ.get("VTRACE_TEST_TRACES")
    if traces:
        against_opencsd(bench, "juno-cc1", Path(traces, "coresight/bugfix-exact-match"),
                        "cstrace.bin", "etm_1.ini", "cpu_1.ini")
    else:
        print("juno-cc1 is skipped: VTRACE_TEST_TRACES is not set")
