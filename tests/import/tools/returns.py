#!/usr/bin/python3 -B
"""In a list of A64 addresses, counts the returns from calls, and those that miss their call.

Usage: returns.py CORE_INI <LIST, where the core's dumps hold the code.
"""
import array
import configparser
import sys
from pathlib import Path

core = configparser.ConfigParser()
core.read(sys.argv[1])
calls, rets = set(), set()
for dump in (core[name] for name in core if name.startswith("dump")):
    words = array.array("I", Path(sys.argv[1]).with_name(dump["file"]).read_bytes())
    for address, word in zip(range(int(dump["address"], 16), 1 << 64, 4), words):
        if word >> 26 == 0x25 or word & 0xFFFFFC1F == 0xD63F0000:
            calls.add(address)
        elif word & 0xFFFFFC1F == 0xD65F0000:
            rets.add(address)

stack, returns, astray, previous = [], 0, 0, None
for line in sys.stdin.buffer:
    address = int(line.split(None, 1)[0], 16)
    if previous in calls:
        stack.append(previous + 4)
    elif previous in rets and stack:
        returns += 1
        astray += stack.pop() != address
    previous = address
print(f"{returns} returns, {astray} astray")
