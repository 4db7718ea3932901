#include "tests/decoder/support.h"

#include <fcntl.h>

#include "lib/base/io.h"
#include "lib/recording/reader.h"

void vt_record_flows(const char *cases)
{
    vt_run_ok("vtrace record --source soft -- " VT_PROGRAM("decoder/flows") " %s", cases);
}

char *vt_dump(const char *options, const char *pattern)
{
    return vt_run_ok(VT_DUMP " %s vtrace.data >dumped && (grep -E '%s' dumped || true)", options,
                     pattern)
        .out;
}

char *vt_stacks_of(const char *options, const char *function)
{
    return vt_run_ok(VT_DUMP " -c %s vtrace.data | awk '$1 == \"context\" && $2 ~ /(^|;)%s$/ { "
                             "sub(/.*;main;/, \"main;\", $2); print $2, $3 }' | LC_ALL=C sort",
                     options, function)
        .out;
}

void vt_damage_piece(const char *path, uint64_t position)
{
    vt_autofd int fd = open(path, O_RDWR);
    size_t count;
    const struct vt_chunk *chunk = vt_reader_chunks(vt_reader_new(dup(fd), path, NULL), &count);
    uint8_t byte;

    for (; chunk->header.kind != VT_CHUNK_TRACE || chunk->header.position != position; chunk++)
        cr_assert(--count, "%s has too few pieces", path);

    uint64_t offset = chunk->file_offset + sizeof(chunk->header) + chunk->header.stored_size / 2;

    cr_assert(vt_read_at(fd, &byte, 1, offset));
    cr_assert(vt_write_at(fd, &(uint8_t){~byte}, 1, offset));
}
