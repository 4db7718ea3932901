/* Reading what the dump program prints. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "tests/support/run.h"

#define VT_DUMP VT_PROGRAM("decoder/dump")

/* Records the named cases of programs/flows.c as vtrace.data. */
void vt_record_flows(const char *cases);

/* The lines of `dump @options vtrace.data` that match the extended expression @pattern. */
char *vt_dump(const char *options, const char *pattern);

/* For each stack that ends in @function, a line with the stack from main or its root, and its
 * calls. */
char *vt_stacks_of(const char *options, const char *function);

/* Changes a byte in the middle of piece number @position of the recording at @path. */
void vt_damage_piece(const char *path, uint64_t position);
