"""The workloads: their commands, and the files that they read."""
import glob
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent

# Debian's own programs, stripped, which run the same code for long enough to warm any cache.
WARM = ("gzip", "xz", "bzip2", "lua", "sqlite", "python")

# Ten times as long as their namesakes: the trace that compresses worst, and a dense one.
LONG = ("bzip2-long", "lua-long")


def prepare(build):
    """Writes the inputs to the current folder, and returns the command of each workload."""
    headers = sorted(glob.glob("/usr/include/linux/*.h")) + sorted(glob.glob("/usr/include/*.h"))
    text = b"".join(Path(header).read_bytes() for header in headers)
    # A machine with few headers installed repeats them.
    text *= 1 + 6_000_000 // len(text)
    Path("text").write_bytes(text[:6_000_000])
    Path("text2").write_bytes(text[:2_500_000])
    for script in ("sort.lua", "index.sql", "words.py"):
        shutil.copyfile(HERE / "workloads" / script, script)
    glib = subprocess.check_output(["pkg-config", "--cflags", "glib-2.0"], text=True).split()
    for name, source in (("small", "stepper/packets.c"), ("tiny", "programs/shapes.c")):
        subprocess.run(["gcc", "-E", *glib, "-I", HERE.parents[1], HERE.parent / "exact" / source,
                        "-o", f"{name}.i"], check=True)
    cc1 = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    return {
        "gzip": "gzip -9 -c text",
        "xz": "xz -3 -T1 -c text2",
        "bzip2": "bzip2 -c text",
        "lua": "lua5.4 sort.lua",
        "sqlite": "sqlite3 :memory: '.read index.sql'",
        "python": "/usr/bin/python3 words.py text",
        "indexer": f"'{build}/tests/bench/indexer' text",
        "cc1": f"{cc1} -quiet -fpreprocessed -O2 small.i -o small.s",
        "cc1-tiny": f"{cc1} -quiet -fpreprocessed -O2 tiny.i -o tiny.s",
        "true": "true",
        "bzip2-long": "bzip2 -c" + " text" * 10,
        "lua-long": "lua5.4 -e 'for i = 1, 10 do dofile(\"sort.lua\") end'",
    }
