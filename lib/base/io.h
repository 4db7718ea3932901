/* Whole reads and writes at a file offset, and descriptors that close with their scope. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define vt_autofd __attribute__((cleanup(vt_close)))

/* Closes *@fd unless it is negative, and sets it to -1. Keeps errno. */
void vt_close(int *fd);

/* Both move all @size bytes, or return false with errno set: ENODATA at the end of the file. */
bool vt_read_at(int fd, void *data, size_t size, uint64_t file_offset);
bool vt_write_at(int fd, const void *data, size_t size, uint64_t file_offset);
