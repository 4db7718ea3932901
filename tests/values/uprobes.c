/* Real uprobes: joined to a single-stepped trace in hardware's shapes, and on their own. */
#include <fcntl.h>

#include "collector/bpf/source.h"
#include "lib/probe/hit.h"
#include "lib/recording/reader.h"
#include "tests/exact/stepper/record.h"
#include "tests/support/rows.h"

#define SORTER VT_PROGRAM("values/sorter")
#define CALLS (3 * 150)

TestSuite(uprobes, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static void need_bpf(void)
{
    GError *error = NULL;

    if (!vt_uprobe_source.check(&error))
        cr_skip_test("%s", error->message);
}

/* The stepper is software, in that its clock is the monotonic one. */
static void record_stepped(char **values, uint32_t period)
{
    struct vt_record_options options = {.source = VT_SOURCE_SOFT,
                                        .value_period = period,
                                        .default_values = true,
                                        .values = vt_specs_parse(values, NULL)};
    struct vt_writer *writer = vt_writer_new(creat("vtrace.data", 0600), 0, NULL, NULL);
    struct vt_session session = {&options, vt_step_launch((char *[]){SORTER, NULL}),
                                 true,     SORTER,
                                 writer,   vt_store_new(writer, false)};
    struct vt_step_recorder *recorder = vt_step_recorder_new(
        writer, session.pid,
        &(struct vt_packet_options){.plain_returns = 1, .psb_bytes = 256, .interrupt_every = 37},
        256);
    struct vt_step_observer observer = vt_step_recorder_observer(recorder);
    GError *error = NULL;
    void *source = vt_uprobe_source.start(&session, &error);

    cr_assert(source, "%s", error ? error->message : "");
    cr_assert_eq(vt_step_run(session.pid, &observer), 0);
    vt_uprobe_source.stop(source);
    vt_store_close(session.store);
    vt_step_recorder_close(recorder);
    cr_assert(vt_writer_close(writer, NULL));
}

/* Checks that each path has values from one hundred only, and returns how many are on paths. */
static int64_t check_paths(const char *file, const char *function, const char *name)
{
    json_object *paths = vt_report("paths -i %s --function %s", file, function);
    int64_t samples = 0;

    for (size_t i = 0; i < vt_length(paths, "rows"); i++) {
        json_object *row = vt_item(paths, "rows", i);

        for (size_t j = 0; j < vt_length(row, "values"); j++) {
            json_object *value = vt_item(row, "values", j);

            /* A path that a gap cuts short may not have branched yet. */
            if (strcmp(vt_string(value, "name"), name) || strstr(vt_string(row, "route"), "cut") ||
                g_str_has_prefix(vt_string(row, "route"), "…"))
                continue;
            cr_assert_eq(strtol(vt_string(value, "min"), NULL, 10) / 100,
                         strtol(vt_string(value, "max"), NULL, 10) / 100, "%s",
                         json_object_to_json_string(row));
            samples += vt_int(value, "samples");
        }
    }
    return samples;
}

static size_t drop_hits(uint8_t *bytes, size_t size, GRand *random)
{
    struct vt_cursor hits = vt_cursor(bytes, size);
    size_t kept = 0;

    for (struct vt_hit hit; vt_cursor_read(&hits, &hit, sizeof(hit));) {
        const uint8_t *start = vt_cursor_take(&hits, hit.size) - sizeof(hit);

        if (g_rand_int_range(random, 0, 4)) {
            memmove(bytes + kept, start, sizeof(hit) + hit.size);
            kept += sizeof(hit) + hit.size;
        }
    }
    return kept;
}

/* Copies the recording without a quarter of its hits and a fifth of its trace. */
static void damage(const char *file, guint32 seed)
{
    struct vt_reader *reader = vt_reader_new(open("vtrace.data", O_RDONLY), "vtrace.data", NULL);
    struct vt_writer *writer = vt_writer_new(creat(file, 0600), 0, NULL, NULL);
    GRand *random = g_rand_new_with_seed(seed);
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(reader, &count);

    for (const struct vt_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        struct vt_chunk_header header = chunk->header;
        g_autofree uint8_t *bytes = g_malloc(header.size);

        cr_assert(vt_reader_load(reader, chunk, bytes, NULL));
        if (header.kind == VT_CHUNK_TRACE && !g_rand_int_range(random, 0, 5)) {
            struct vt_gap_record gap = {header.start_ns, .stream = header.id};
            struct vt_span_record span = {header.position + 1, 1, header.id};

            vt_writer_text_record(writer, VT_RECORD_GAP, &gap, sizeof(gap), "overflow");
            vt_writer_record(writer, VT_RECORD_SPAN, &span, sizeof(span), NULL, 0);
            continue;
        }
        vt_writer_chunk(writer, header, bytes,
                        header.kind == VT_CHUNK_HITS ? drop_hits(bytes, header.size, random)
                                                     : header.size);
    }
    cr_assert(vt_writer_close(writer, NULL));
}

Test(uprobes, every_sample_lands_on_its_path_and_none_strays_after_losses)
{
    need_bpf();
    record_stepped((char *[]){"stepped:n,return", "emulated:n,return", NULL}, 1);
    for (int i = 0; i < 4; i++)
        cr_assert_eq(
            check_paths("vtrace.data", i / 2 ? "stepped" : "emulated", i % 2 ? "n" : "return"),
            CALLS);
    for (guint32 seed = 1; seed <= 8; seed++) {
        damage("damaged", seed);

        int64_t placed =
            check_paths("damaged", "stepped", "n") + check_paths("damaged", "emulated", "n");
        json_object *summary = vt_item(vt_report("summary -i damaged"), "rows", 0);

        cr_assert(placed > CALLS / 2 && placed < 2 * CALLS, "%ld", (long)placed);
        cr_assert_lt(vt_int(summary, "values_joined"), vt_int(summary, "value_samples"));
    }
}

Test(uprobes, sparse_samples_land_on_their_paths)
{
    need_bpf();
    record_stepped((char *[]){"stepped:n", NULL}, 5);

    int64_t placed = check_paths("vtrace.data", "stepped", "n");

    cr_assert(placed > CALLS / 8 && placed < CALLS / 3, "%ld", (long)placed);
    cr_assert_eq(placed, vt_int(vt_row(vt_report("values"), "name", "n"), "samples"));
}

Test(uprobes, hot_functions_are_found_and_probed_in_turn)
{
    need_bpf();
    vt_run_ok("vtrace record --source none --duration 1500ms -- timeout 1.6 " SORTER
              " 9000000000; test $? = 124");

    json_object *report = vt_report("values");

    cr_assert_gt(vt_int(vt_row(report, "function", "stepped"), "samples"), 10);
    cr_assert_lt(strtol(vt_string(vt_row(report, "function", "emulated"), "max"), NULL, 10), 400);
}

Test(uprobes, a_running_process_is_sampled_in_bursts_and_left_as_it_was)
{
    need_bpf();
    vt_run_ok(SORTER " 9000000000 & trap 'kill $!' EXIT; sleep 0.1; "
                     "vtrace record --source none -p $! --duration 500ms -V stepped:n && "
                     "entry=0x$(nm " SORTER " | awk '$3 == \"stepped\" {print $1}') && "
                     "dd if=/proc/$!/mem bs=1 skip=$((entry)) count=1 | od -An -tx1 | grep -v cc");
    cr_assert_gt(vt_int(vt_row(vt_report("values"), "name", "n"), "samples"), 10);
}

Test(uprobes, without_the_privilege_the_message_says_what_is_needed)
{
    struct vt_run run = vt_run("%s vtrace record --source none -V stepped:n -- " SORTER,
                               geteuid() ? "" : "setpriv --bounding-set=-all --inh-caps=-all");

    cr_assert_eq(run.status, 125);
    vt_assert_contains(run.err, "CAP_BPF and CAP_PERFMON");
}
