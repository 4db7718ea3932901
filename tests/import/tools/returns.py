#!/usr/bin/python3 -B
"""In a list of A64 addresses, counts the returns from calls, and those that miss their call.

Usage: returns.py CODE_FILE ADDRESS <LIST
"""
import array
import sys
from pathlib import Path

code = array.array("I", Path(sys.argv[1]).read_bytes())
base = int(sys.argv[2], 16)
stack, returns, astray, returning = [], 0, 0, False
for line in sys.stdin.buffer:
    try:
        address = int(line.split(None, 1)[0], 16)
    except ValueError:
        continue
    if returning and stack:
        returns += 1
        astray += stack.pop() != address
    index = (address - base) // 4
    word = code[index] if 0 <= index < len(code) else 0
    returning = word & 0xFFFFFC1F == 0xD65F0000
    if word >> 26 == 0x25 or word & 0xFFFFFC1F == 0xD63F0000:
        stack.append(address + 4)
print(f"{returns} returns, {astray} astray")
