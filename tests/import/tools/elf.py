"""What the fixtures need to know of a 64-bit ELF file."""
import struct
from pathlib import Path

PT_LOAD, PT_NOTE = 1, 4
NT_GNU_BUILD_ID = 3


class Elf:
    """A program with one executable segment, which is not position-independent."""

    def __init__(self, path):
        self.path = Path(path).absolute()
        data = self.path.read_bytes()
        table, = struct.unpack_from("<Q", data, 32)
        count, = struct.unpack_from("<H", data, 56)
        headers = [struct.unpack_from("<IIQQQQ", data, table + 56 * i) for i in range(count)]
        self.base = min(header[3] for header in headers if header[0] == PT_LOAD)
        self.build_id = b""
        for kind, flags, offset, address, _, size in headers:
            if kind == PT_LOAD and flags & 1:
                self.offset, self.address, self.code = offset, address, data[offset:offset + size]
            elif kind == PT_NOTE:
                self.read_notes(data[offset:offset + size])

    def read_notes(self, notes):
        while notes:
            name_size, size, kind = struct.unpack_from("<III", notes)
            start = 12 + (name_size + 3) // 4 * 4
            if kind == NT_GNU_BUILD_ID:
                self.build_id = notes[start:start + size]
            notes = notes[start + (size + 3) // 4 * 4:]
