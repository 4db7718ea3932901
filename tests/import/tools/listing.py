#!/usr/bin/python3 -B
"""Prints the address of each instruction in a listing from OpenCSD's trc_pkt_lister."""
import re
import sys

for start, end in re.findall(rb"INSTR_RANGE\(exec range=(\w+):\[(\w+)\]", sys.stdin.buffer.read()):
    sys.stdout.writelines(f"{address:x}\n" for address in range(int(start, 16), int(end, 16), 4))
