/*
 * The fast PT walk, against libipt. The parts are the stream's configuration, its code and its
 * packets. Where neither decoder finds a gap, both must find the same edges.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "decoder/flow/flow.h"
#include "lib/perf/format.h"
#include "tests/fuzz/fuzz.h"

/* Where the specimen is linked. */
#define CODE_ADDRESS 0x400000
#define ID 1

static void write_recording(const char *path, struct vt_cursor config, struct vt_cursor code,
                            struct vt_cursor trace)
{
    g_autoptr(GByteArray) file = g_byte_array_new();
    g_autoptr(GByteArray) records = g_byte_array_new();
    uint16_t source = vt_cursor_uint(&config, 1) & 1 ? VT_SOURCE_SOFT : VT_SOURCE_INTEL_PT;
    struct vt_stream_record stream = {ID, source, VT_ARCH_X86_64, ID, ID, .time_mult = 1};
    struct vt_code_record place = {.address = CODE_ADDRESS, .space = ID};

    vt_record_put(records, VT_RECORD_CODE, &place, sizeof(place), code.at, vt_cursor_left(&code));
    vt_record_put(records, VT_RECORD_STREAM, &stream, sizeof(stream), config.at,
                  vt_cursor_left(&config));
    vt_record_put(records, VT_RECORD_END, NULL, 0, NULL, 0);
    vt_fuzz_begin_recording(file);
    vt_fuzz_put_chunk(file, (struct vt_chunk_header){VT_CHUNK_RECORDS},
                      vt_cursor(records->data, records->len));
    vt_fuzz_put_chunk(file, (struct vt_chunk_header){VT_CHUNK_TRACE, ID}, trace);
    vt_fuzz_write(path, vt_cursor(file->data, file->len));
}

/* NULL if there is a gap. */
static char *list_edges(const struct vt_model *model, bool reference)
{
    const struct vt_flow_options options = {VT_NEED_EDGES, .jobs = 1, .reference = reference};
    g_autoptr(vt_flow) flow = vt_flow_new(model, &options);

    if (!vt_flow_run(flow, NULL) || flow->gaps->len)
        return NULL;

    GString *text = g_string_new(NULL);

    for (guint i = 0; i < flow->edges->len; i++) {
        const struct vt_edge *edge = &g_array_index(flow->edges, struct vt_edge, i);

        g_string_append_printf(text, "%" PRIx64 "+%u to %" PRIx64 ": %" PRIu64 "\n",
                               edge->from->offset, edge->from->instructions,
                               edge->to ? edge->to->offset : 0, edge->count);
    }
    return g_string_free(text, FALSE);
}

static void run(struct vt_cursor input)
{
    g_autofree char *path = vt_fuzz_path("recording");
    struct vt_cursor config, code;

    if (!vt_fuzz_part(&input, &config) || !vt_fuzz_part(&input, &code))
        return;
    write_recording(path, config, code, input);

    struct vt_reader *reader = vt_reader_new(open(path, O_RDONLY | O_CLOEXEC), path, NULL);
    g_autoptr(vt_model) model = vt_model_new(reader, NULL);
    g_autofree char *fast = list_edges(model, false);
    g_autofree char *reference = fast ? list_edges(model, true) : NULL;

    if (reference && strcmp(fast, reference))
        vt_fuzz_fail("the fast walk finds\n%sand libipt\n%s", fast, reference);
}

const struct vt_fuzz_target vt_pt_target = {run};
