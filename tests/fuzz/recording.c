/*
 * A recording, through each reading command. The first part is a byte that picks the command. Each
 * other is a chunk: its header up to the sizes, and its body before compression. With no chunks,
 * the rest of the first part is the file itself.
 */
#include <zstd.h>

#include "lib/recording/records.h"
#include "tests/fuzz/fuzz.h"

/* seeds.py has a seed for each of the first 64. */
static const char *const commands[] = {
    "report summary",
    "report functions --csv",
    "report tree",
    "report paths",
    "report calls --function *",
    "report waits",
    "report annotate --function *",
    "report loops",
    "report branches --json",
    "report lines",
    "report inlined",
    "report mix",
    "report threads",
    "report gaps",
    "report values",
    "report why --function weigh",
    "report why --function weigh --slowest 20 --cost wall",
    "report tree --recover --under count",
    "report paths --recover --time 1us-1s",
    "report tree --decoder reference",
    "report waste",
    "report memory --by object --cache 1K:2:64",
    "report metrics",
    "report metrics --metrics calls",
    "report --html -",
    "script calls --top 9999",
    "script branches --top 9999",
    "script insns --top 9999",
    "export perfetto -o -",
    "export folded -o -",
    "export pprof -o -",
    "export callgrind -o -",
    "export lcov -o -",
    "export bolt -o -",
    "export autofdo -o -",
    "export perf -o /dev/null",
    "diff",
};

void vt_fuzz_begin_recording(GByteArray *file)
{
    const struct vt_file_header header = {VT_FORMAT_MAGIC, VT_FORMAT_VERSION};

    g_byte_array_append(file, (const guint8 *)&header, sizeof(header));
}

/* A frame of one raw block, which takes no time to make. */
void vt_fuzz_put_chunk(GByteArray *file, struct vt_chunk_header header, struct vt_cursor body)
{
    enum {
        ONE_SEGMENT_WITH_4_BYTE_SIZE = 0xa0,
        LAST_RAW_BLOCK = 1
    };
    uint32_t size = MIN(vt_cursor_left(&body), ZSTD_BLOCKSIZE_MAX);
    struct __attribute__((packed)) {
        uint32_t magic;
        uint8_t descriptor;
        uint32_t size;
        uint32_t block : 24;
    } frame = {ZSTD_MAGICNUMBER, ONE_SEGMENT_WITH_4_BYTE_SIZE, size, size << 3 | LAST_RAW_BLOCK};

    header.size = size;
    header.stored_size = sizeof(frame) + size;
    header.crc = vt_chunk_crc(&header);
    g_byte_array_append(file, (const guint8 *)&header, sizeof(header));
    g_byte_array_append(file, (const guint8 *)&frame, sizeof(frame));
    g_byte_array_append(file, body.at, size);
}

static void run(struct vt_cursor input)
{
    g_autoptr(GByteArray) file = g_byte_array_new();
    g_autofree char *path = vt_fuzz_path("recording");
    struct vt_cursor first, part;

    if (!vt_fuzz_part(&input, &first))
        return;

    const char *command = commands[vt_cursor_uint(&first, 1) % G_N_ELEMENTS(commands)];
    bool has_chunks = vt_cursor_left(&input);

    vt_fuzz_begin_recording(file);
    while (vt_fuzz_part(&input, &part)) {
        struct vt_chunk_header header = {0};

        vt_cursor_read(&part, &header, offsetof(struct vt_chunk_header, size));
        vt_fuzz_put_chunk(file, header, part);
    }
    vt_fuzz_write(path, has_chunks ? vt_cursor(file->data, file->len) : first);
    vt_fuzz_command(command, path);
}

const struct vt_fuzz_target vt_recording_target = {run};
