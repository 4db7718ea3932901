#!/usr/bin/python3 -B
"""Makes each fuzz target's seeds with vtrace and the tests' tools: seeds.py BUILD_DIR FOLDER."""
import os
import random
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / "import/tools"
SEPARATOR = b"\n==PART\n"
X86, ARM = "fixtures/specimen-x86_64", "fixtures/specimen-aarch64"
SPECS = ["weigh:item->next->name/str20,rounds/x", "weigh:*item", "sc*:*", "specimen.c:60:i,total",
         "count:item.sizes[2],item->flags/u8", "specimen-x86_64:depth:arg1/i32,return",
         "add:amount", "usdt:a:b:arg1", "specimen-x86_64+0x400130:arg2[1]/str", "scale:pair.low"]


def run(command):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE).stdout


def save(target, *parts):
    folder = Path(target)
    folder.mkdir(exist_ok=True)
    (folder / str(len(os.listdir(folder)))).write_bytes(SEPARATOR.join(parts))


def chunks(path):
    """Each chunk's header, without its sizes, and its body."""
    data, at = Path(path).read_bytes(), 16
    while at < len(data):
        stored_size, = struct.unpack_from("<I", data, at + 44)
        frame = data[at + 56:at + 56 + stored_size]
        yield data[at:at + 40] + subprocess.run(["zstd", "-dc"], input=frame, check=True,
                                                stdout=subprocess.PIPE).stdout
        at += 56 + stored_size


def traces():
    forms = ["--psb 64", "--timing --long-tnt --psb 128", "--plain-returns --interrupts 40"]
    code = Path(X86).read_bytes()
    for options in forms:
        run(f"step --raw scratch/packets {options} -- {X86}")
        packets = Path("scratch/packets").read_bytes()
        control = 0x2401 | 0x800 * ("plain" in options)
        config = struct.pack("<QIIH4BH", control, 1, 1, 6, 85, 4, 0, 1, 0)
        for soft in b"\0", b"\1":
            save("pt", soft + config, code[:0x400], packets)


def imports():
    pt = f"{TOOLS}/intel_pt.py scratch/packets {X86} --record-bytes 100 -o scratch/out"
    etm = f"{TOOLS}/coresight.py {ARM} --stretch 150 -o scratch/out"
    for command in [pt, f"{pt} --form pipe --per-thread", f"{pt} --form zstd --lose truncated",
                    f"{pt} --ring snapshots", f"{pt} --ring samples",
                    f"{etm} --timestamps --processes 2 --shared-sink",
                    f"{etm} --ete --speculate --return-stack --form pipe --overflow 1"]:
        run(command)
        save("perf", Path("scratch/out").read_bytes())
    run("vtrace import -i scratch/out -o scratch/etm.data && rm scratch/out")
    for command in [f"{pt} --form bundle", f"{pt} --form bundle --per-thread",
                    f"{etm} --form snapshot", f"{etm} --form snapshot --ete --speculate"]:
        run(f"{command} --path /specimen-x86_64" if "bundle" in command else command)
        save("folder", *(path.name.encode() + b"\0" + path.read_bytes()
                         for path in Path("scratch/out").iterdir() if path.name != "copy"))
        shutil.rmtree("scratch/out")


def recordings():
    run(f"vtrace record --source soft -o scratch/soft.data -V 'weigh:*item,rounds' -V 'scale:*' "
        f"--value-period 1 -- {X86} 2>/dev/null")
    run(f"{TOOLS}/intel_pt.py scratch/packets {X86} --record-bytes 100 --lose truncated -o - "
        f"&& vtrace import -i ./- -o scratch/pt.data && rm ./-")
    Path("scratch/m.vtm").write_text('metric m { foreach f in program() { at f.return { hist elapsed; } } }')
    run(f"vtrace record --source soft -o scratch/memory.data --memory=full --metrics scratch/m.vtm "
        f"-- {X86} 2>/dev/null")
    soft, *others = (list(chunks(f"scratch/{name}.data")) for name in ["soft", "pt", "etm", "memory"])
    for command in range(64):
        save("recording", bytes([command]), *soft)
        save("recording", bytes([command]), *others[command % 2])
        save("recording", bytes([command]), *others[2])
    save("recording", b"\0" + Path("scratch/soft.data").read_bytes())


def values():
    for text in SPECS:
        save("specs", text.encode())
    run(f"strip {X86} -o scratch/stripped; objcopy --compress-debug-sections {X86} scratch/packed")
    for path in X86, ARM, "scratch/stripped", "scratch/packed", "fixtures/specimen.so":
        save("elf", Path(path).read_bytes())


def languages():
    for path in (TOOLS / "../../../lib/metrics/installed").iterdir():
        save("metrics", re.sub(rb'"::\w+"', b'"weigh"', path.read_bytes()))
    save("metrics", b'constraint c { call float x; foreach f in calls("count") - calls("a", "b") {'
         b'at f.entry { x = 1.5 * tid; if (x > 2) enter; } at f.return { leave; } } } metric m {'
         b'at "specimen.c:60" { hist $total % 3 ? 1 << 2 : ~now; } }')
    # A loop, a table switch, a wide increment and a return.
    code = bytes.fromhex("1a 99000603 a7fffb aa000000 00000014 00000000 00000000 0000001a c484000100 02 b1".replace(" ", ""))
    method = struct.pack("<2Q2HI", 1, 4096, len(code), 1, 8) + b"f\0()V\0" + code + struct.pack("<2H", 0, 7)
    save("bytecode", b"a/B\0B.java\0" + method, bytes.fromhex("1a0299010301a701"))


def logs():
    """As subprojects/runtime/wire.h has it, for the words that log.c makes."""
    pad, time, syscall, sample, watch = range(4 << 20, (4 << 20) + 5)
    choose = random.Random(1)
    records = [struct.pack("<I2Q", time, 5, 9), struct.pack("<I6Q", syscall, 15, 1, 2, 3, 4, 5),
               struct.pack("<2I2Q", watch, 1, 4096, 7), struct.pack("<I", pad)]
    records += [struct.pack("<3I2HQ", sample, word, 0, 0, 0, 9) + bytes(8 if word else 264)
                for word in range(5)]
    for action in range(16):
        words = [struct.pack("<I", choose.randrange(5, 64)) for _ in range(40)]
        mixed = b"".join(choose.sample(words + records, 30))
        save("log", bytes([action]) + mixed, b"\xff" + b"".join(words), b"\3" + mixed)


def main():
    build, folder = (Path(path).resolve() for path in sys.argv[1:])
    os.environ["PATH"] = f"{build}/cli:{build}/tests/exact:{os.environ['PATH']}"
    for name in "fixtures", "scratch":
        (folder / name).mkdir(parents=True)
    os.chdir(folder)
    run(f"cp {build}/tests/fuzz/specimen-* {build}/tests/fuzz/specimen.so fixtures")
    for make in traces, imports, recordings, values, languages, logs:
        make()
    shutil.rmtree("scratch")


if __name__ == "__main__":
    main()
