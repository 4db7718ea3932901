#include "cli/export/export.h"

#include "cli/base/file.h"
#include "cli/command.h"
#include "decoder/views/place.h"
#include "lib/base/text.h"

static const struct format {
    const char *name;
    const char *summary;
    vt_export_fn *write;
    bool is_folder;
} formats[] = {
    {"perfetto", "A timeline of calls, values and waits, for ui.perfetto.dev", vt_export_perfetto},
    {"folded", "One line for each stack, for flamegraph.pl and speedscope", vt_export_folded},
    {"pprof", "For `go tool pprof`, Pyroscope and Parca, with values as labels", vt_export_pprof},
    {"callgrind", "For KCachegrind and callgrind_annotate", vt_export_callgrind},
    {"lcov", "Line, function and branch coverage, for genhtml", vt_export_lcov},
    {"bolt", "A profile for `llvm-bolt -data`", vt_export_bolt},
    {"autofdo", "A profile for `clang -fprofile-sample-use`", vt_export_autofdo},
    {"perf", "A perf.data for `perf script --itrace`", vt_export_perf},
    {"pt", "A folder with each thread's Intel PT packets and the code, for libipt", vt_export_pt,
     true},
};

static const char examples[] =
    "  vtrace export perfetto -o trace.pftrace\n"
    "  vtrace export pprof -o profile.pb.gz && go tool pprof -top profile.pb.gz\n"
    "  vtrace export folded --cost wall -o - | flamegraph.pl > wall.svg\n"
    "  vtrace export bolt -o app.fdata && llvm-bolt app -data app.fdata -o app.bolt\n";

void vt_export_put(FILE *file, const char *text, const char *reserved)
{
    g_autofree char *printable = vt_text_printable(text);

    fputs(g_strdelimit(printable, reserved, '_'), file);
}

GPtrArray *vt_export_program(struct vt_reading *reading, GError **error)
{
    if (!vt_reading_count(reading, error))
        return NULL;

    GPtrArray *functions = vt_reading_functions(reading);
    g_autoptr(GHashTable) costs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const struct vt_file *program = NULL;
    uint64_t most = 0;

    for (guint i = 0; i < functions->len; i++) {
        const struct vt_merged_function *function = functions->pdata[i];
        const struct vt_file *file = function->routine->file;

        if (!file->image || (!reading->options.module && vt_file_is_library(file)))
            continue;
        if (!g_hash_table_contains(costs, file))
            g_hash_table_insert(costs, (void *)file, g_new0(uint64_t, 1));

        uint64_t *cost = g_hash_table_lookup(costs, file);

        *cost += function->self.instructions;
        if (*cost > most) {
            most = *cost;
            program = file;
        }
    }
    if (!program) {
        g_ptr_array_unref(functions);
        vt_fail(error, VT_ERROR_FAILED,
                "no program's code ran in this trace: name a library with --module");
        return NULL;
    }
    for (guint i = functions->len; i--;)
        if (!vt_same_build(((struct vt_merged_function *)functions->pdata[i])->routine->file,
                           program))
            g_ptr_array_remove_index(functions, i);
    if (g_hash_table_size(costs) > 1)
        vt_say("this profile is for %s: --module chooses another", vt_image_path(program->image));
    return functions;
}

void vt_export_pack(GByteArray *bytes, const void *message)
{
    guint start = bytes->len;

    g_byte_array_set_size(bytes, start + protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, bytes->data + start);
}

struct job {
    struct vt_export export;
    const struct format *format;
};

static bool write_file(FILE *file, void *data, GError **error)
{
    struct job *job = data;

    job->export.file = file;
    return job->format->write(&job->export, error);
}

static const struct format *find_format(char **operands, GError **error)
{
    const char *names[G_N_ELEMENTS(formats) + 1] = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        names[i] = formats[i].name;
    if (!operands[0] || operands[1]) {
        vt_fail(error, VT_ERROR_USAGE,
                "write `vtrace export FORMAT -o PATH`: `vtrace export --help` lists the formats");
        return NULL;
    }

    int choice = vt_option_choose(operands[0], names, error);

    g_prefix_error(error, "no such format: ");
    return choice < 0 ? NULL : &formats[choice];
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(vt_reading_options) options = {0};
    g_autoptr(GString) text =
        g_string_new("Usage: vtrace export FORMAT -o PATH [OPTIONS]\n\nWrites a recording in "
                     "another tool's format.\n\nFormats:\n");
    struct job job = {0};
    const struct vt_option own[] = {
        {"output", 'o', "PATH", vt_option_text, &job.export.path,
         "Where to write; - is standard output"},
        {0},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(text, "  %-10s %s\n", formats[i].name, formats[i].summary);

    char **operands =
        vt_reading_parse(&options, (struct vt_usage){text->str, examples, own}, argc, argv, error);

    job.format = operands ? find_format(operands, error) : NULL;
    if (!job.format)
        return VT_EXIT_FAILED;
    if (!job.export.path)
        return !vt_fail(error, VT_ERROR_USAGE, "export needs -o PATH, to say where to write");

    g_autoptr(vt_reading) reading = vt_reading_open(&options, error);

    job.export.reading = reading;
    if (!reading ||
        !(job.format->is_folder ? job.format->write(&job.export, error)
                                : vt_write_file(job.export.path, write_file, &job, error)))
        return VT_EXIT_FAILED;
    vt_reading_warn(reading);
    return VT_EXIT_OK;
}

const struct vt_command vt_export_command = {
    "export", "Write a recording for Perfetto, pprof, lcov, BOLT, perf and others", run};
