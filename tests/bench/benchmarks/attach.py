"""Attaching at the default budget to servers under load, on loopback."""
import contextlib
import math
import os
import re
import socket
import statistics
import subprocess
import time
from pathlib import Path

from harness import Failure, arguments

ROUNDS_PER_RUN = 6
TRACED_LOADS = 3
NGINX = """daemon off; worker_processes 1; pid nginx.pid; events {} http { access_log off;
client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
scgi_temp_path .; server { listen 127.0.0.1:%d; return 200 hello; } }"""


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(arguments(command), stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def attached(pid, attach_ms):
    """Adds to @attach_ms the time until vtrace said that it was recording."""
    start = time.perf_counter()
    with running(f"vtrace record --source soft -o attach.data -p {pid}", stderr=subprocess.PIPE,
                 text=True) as recorder:
        if not any("vtrace: recording" in line for line in recorder.stderr):
            raise Failure(f"vtrace did not attach to {pid}")
        attach_ms.append(1000 * (time.perf_counter() - start))
        yield
        recorder.terminate()
        said = recorder.stderr.read()
        if recorder.wait():
            raise Failure(said)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(port):
    for _ in range(500):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.01)
    raise Failure(f"nothing listens on port {port}")


def median_with_interval(values):
    """The 95% interval is that of the order statistics, which assumes no distribution."""
    values = sorted(values)
    rank = max(math.floor((len(values) - 1.96 * math.sqrt(len(values))) / 2) - 1, 0)
    return statistics.median(values), f"95% in {values[rank]:.1f} to {values[-1 - rank]:.1f}"


def stalls_ms(bench):
    return [int(ns) / 1e6
            for ns in bench.output([bench.program("bench/stalls"), "attach.data"]).split()]


def show_pauses(bench, name, pauses, at_most=None):
    if len(pauses) < 2:
        raise Failure(f"{name}: the recordings hold no pause")
    bench.figure(f"99% of pauses, {name}", statistics.quantiles(pauses, n=100, method="inclusive")[-1],
                 "ms", f"{len(pauses)} pauses, the longest {max(pauses):.2f}", at_most=at_most)


def measure(bench, name, pid, load, pattern):
    def rate():
        return float(re.search(pattern, bench.output(load))[1])

    losses, at_first, controls, attach_ms, pauses = [], [], [], [], []
    kinds = ["base", "traced", "control"]
    rate()
    for turn in range(ROUNDS_PER_RUN * bench.runs):
        rates = {}
        for kind in kinds[turn % 3:] + kinds[:turn % 3]:
            with attached(pid, attach_ms) if kind == "traced" else contextlib.nullcontext():
                loads = [rate() for _ in range(TRACED_LOADS if kind == "traced" else 1)]
            rates[kind], rates[kind, "first"] = statistics.mean(loads), loads[0]
        at_first.append(100 * (1 - rates["traced", "first"] / rates["base"]))
        losses.append(100 * (1 - rates["traced"] / rates["base"]))
        controls.append(100 * (1 - rates["control"] / rates["base"]))
        pauses += stalls_ms(bench)
    loss, interval = median_with_interval(losses)
    control, control_interval = median_with_interval(controls)
    bench.figure(f"throughput lost, {name}", loss, "%", f"{interval}, of {len(losses)} pairs; "
                 f"untraced control {control:.1f}, {control_interval}", at_most=2)
    bench.figure(f"in the first second, {name}", statistics.median(at_first), "%")
    bench.figure(f"attach, {name}", statistics.median(attach_ms), "ms",
                 f"the longest {max(attach_ms):.0f}", at_most=200)
    show_pauses(bench, name, pauses)


def redis(bench):
    port = free_port()
    # Debian's redis-tools has the whole server, which goes by the name that it is called with.
    with running(f"redis-server --bind 127.0.0.1 --port {port} --save ''",
                 executable="redis-check-rdb") as server:
        wait_for(port)
        measure(bench, "redis", server.pid, f"redis-benchmark -p {port} -n 100000 -t set --csv",
                r'"SET","([\d.]+)')


def nginx(bench):
    port = free_port()
    Path("nginx.conf").write_text(NGINX % port)
    with running([bench.build / "unpacked/usr/sbin/nginx", "-p", os.getcwd(), "-e", "nginx.log",
                  "-c", "nginx.conf"]) as master:
        wait_for(port)
        load = f"wrk -t1 -c16 -d1s http://127.0.0.1:{port}/"
        bench.output(load)
        worker = bench.output(f"pgrep -P {master.pid}").strip()
        measure(bench, "nginx", worker, load, r"Requests/sec:\s+([\d.]+)")


def run(bench):
    redis(bench)
    nginx(bench)
    with running("lua5.4 -e 'for i = 1, 1000 do dofile(\"sort.lua\") end'") as busy:
        with attached(busy.pid, []):
            time.sleep(2 * bench.runs)
    show_pauses(bench, "a core free", stalls_ms(bench), at_most=1)
