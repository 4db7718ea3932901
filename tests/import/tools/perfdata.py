"""Writes perf.data as `perf record` does, for one trace event."""
import struct
import subprocess
from pathlib import Path

PMU_TYPE = 8
EVENT_ID = 1
SAMPLE_IP_TID_TIME_CPU_IDENTIFIER = 0x10087
SAMPLE_CALLCHAIN_AUX = 0x20 | 1 << 20
EXCLUDE_KERNEL = 1 << 5
# mmap, comm, task, sample_id_all, mmap2, comm_exec, context_switch
ATTR_FLAGS = sum(1 << bit for bit in (8, 9, 13, 18, 23, 24, 26))
MISC_USER, MISC_EXEC, MISC_SWITCH_OUT = 2, 1 << 13, 1 << 13
TRUNCATED, PARTIAL, RAW = 1, 4, 0x100
FEATURE_BUILD_ID, FEATURE_ARCH, FEATURE_CPUS, FEATURE_CPUID, FEATURE_AUXTRACE = 2, 6, 7, 9, 18
FORMS = ["file", "pipe", "zstd"]


def padded(data, size=8):
    return data + bytes(-len(data) % size)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def words(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def string(text):
    return struct.pack("<I", 64) + padded(text.encode(), 64)


class PerfData:
    def __init__(self, arch, config, aux_samples=False, kernel=False):
        self.sample_type = SAMPLE_IP_TID_TIME_CPU_IDENTIFIER | SAMPLE_CALLCHAIN_AUX * aux_samples
        self.attr = padded(struct.pack("<II5Q", PMU_TYPE, 128, config, 1, self.sample_type, 0,
                                       ATTR_FLAGS | EXCLUDE_KERNEL * (not kernel)), 128)
        self.features = {FEATURE_ARCH: string(arch), FEATURE_CPUS: struct.pack("<II", 2, 2),
                         FEATURE_CPUID: string("GenuineIntel,6,85,4")}
        self.build_ids = []
        self.records = []
        self.heads = {}

    def kernel(self, kind, body, at, misc=0):
        """@at is the pid, tid, time and CPU."""
        self.records.append(record(kind, body + struct.pack("<IIQQQ", *at, EVENT_ID), misc))

    def describe(self, kind, *numbers):
        self.records.append(record(70, words(kind, *numbers)))

    def clock(self, shift, mult, zero):
        self.records.append(record(79, words(shift, mult, zero, 0, 0, 1)))

    def comm(self, at, name, is_exec=False):
        self.kernel(3, struct.pack("<II", *at[:2]) + padded(name.encode() + b"\0"), at,
                    MISC_EXEC * is_exec)

    def fork(self, at, pid, tid):
        self.kernel(7, struct.pack("<4IQ", pid, at[0], tid, at[1], at[2]), at)

    def mmap(self, at, elf, path=None, build_id=True, inode=0):
        name = padded(str(path or elf.path).encode() + b"\0")
        body = struct.pack("<II3QIIQQII", *at[:2], elf.address, len(elf.code), elf.offset, 0, 0,
                           inode, 0, 5, 2)
        self.kernel(10, body + name, at, MISC_USER)
        if build_id:
            self.build_ids.append(record(67, struct.pack("<i24s", -1, elf.build_id) + name,
                                         MISC_USER))

    def switch(self, at, out=False):
        self.kernel(14, b"", at, MISC_SWITCH_OUT * out)

    def start(self, at):
        self.kernel(12, struct.pack("<II", *at[:2]), at)

    def lost(self, at, count):
        self.kernel(2, words(EVENT_ID, count), at)

    def trace_id(self, at, trace_id, sink):
        self.kernel(21, words(1 << 56 | sink << 8 | trace_id), at)

    def sample(self, at, trace):
        body = words(EVENT_ID, 0) + struct.pack("<IIQQ", *at) + words(2, 11, 22, len(trace))
        self.records.append(record(9, body + trace, MISC_USER))

    def blob(self, at, trace, offset=0, per_thread=False):
        body = struct.pack("<3QIIiI", len(padded(trace)), offset, 0, 0 if per_thread else at[3],
                           at[1], -1 if per_thread else at[3], 0)
        self.records.append(record(71, body) + padded(trace))

    def trace(self, at, trace, flags=0, per_thread=False, mark_first=True):
        """An AUX record and its bytes, in either order."""
        ring = at[1] if per_thread else at[3]
        offset = self.heads.get(ring, 0)
        self.heads[ring] = offset + len(trace)
        self.kernel(11, words(offset, len(trace), flags), at)
        self.blob(at, trace, offset, per_thread)
        if not mark_first:
            self.records[-2:] = reversed(self.records[-2:])

    def end_round(self):
        self.records.append(record(68, b""))

    def compressed_records(self):
        """Runs of the kernel's records are compressed, in parts that end within a record."""
        run = b""
        for each in self.records + [record(68, b"")]:
            if each[0] < 64:
                run += each
                continue
            if run:
                packed = subprocess.run(["zstd", "-c"], input=run, capture_output=True,
                                        check=True).stdout
                yield from (record(81, packed[at:at + 50]) for at in range(0, len(packed), 50))
            run = b""
            yield each

    def write(self, path, form="file"):
        if form == "pipe":
            head = [record(64, self.attr + words(EVENT_ID)), *self.build_ids,
                    *(record(80, padded(words(bit) + body)) for bit, body in self.features.items())]
            Path(path).write_bytes(b"PERFILE2" + words(16) + b"".join(head + self.records))
            return
        start, data, index = 104 + 8 + 144, bytearray(), []
        for each in self.compressed_records() if form == "zstd" else self.records:
            if each[0] == 71:
                index += [start + len(data), 48]
            data += each
        features = {**self.features, FEATURE_BUILD_ID: b"".join(self.build_ids),
                    FEATURE_AUXTRACE: words(len(index) // 2, *index)}
        at, table = start + len(data) + 16 * len(features), b""
        for bit in sorted(features):
            table += words(at, len(features[bit]))
            at += len(features[bit])
        header = words(104, 144, 112, 144, start, len(data), 0, 0,
                       sum(1 << bit for bit in features), 0, 0, 0)
        Path(path).write_bytes(b"PERFILE2" + header + words(EVENT_ID) + self.attr + words(104, 8)
                               + data + table + b"".join(features[bit] for bit in sorted(features)))
