#include "cli/command.h"
#include "cli/script/listing.h"

static const char usage[] =
    "Usage: vtrace script [calls|branches|insns|bytecodes] [OPTIONS]\n\n"
    "Lists what ran, in order for each thread. Threads take turns, a piece of trace at a time.\n\n"
    "  calls      Nested calls, with their values and system calls (the default)\n"
    "  branches   Each branch that was taken, with values in place\n"
    "  insns      Each instruction: its address, thread, place and assembly\n"
    "  bytecodes  Each bytecode of a JVM's methods, interpreted or compiled\n";

static const char examples[] =
    "  vtrace script --under handle --top 200      the first calls of handle, and all they call\n"
    "  vtrace script insns --call 4711:90210       every instruction of one call\n"
    "  vtrace script branches --time 1.5s-1.6s\n";

static const char *const kinds[] = {"calls", "branches", "insns", "bytecodes", NULL};
static void (*const starters[])(struct vt_listing *) = {vt_list_calls, vt_list_branches,
                                                        vt_list_insns, vt_list_bytecodes};

static bool list(struct vt_reading *reading, int kind, GError **error)
{
    struct vt_out out = vt_out_open(true);
    g_autoptr(vt_disassembler) disassembler = vt_disassembler_new(reading);
    g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GString) text = g_string_new(NULL);
    struct vt_listing listing = {
        .reading = reading,
        .flow = reading->inputs->flow,
        .disassembler = disassembler,
        .file = out.file,
        .text = text,
        .lines_left = reading->options.top ?: SIZE_MAX,
        .timed = vt_model_is_timed(reading->inputs->model),
        .known = known,
        .values = vt_named_values_new(),
    };

    starters[kind](&listing);

    G_GNUC_UNUSED g_autoptr(vt_tracker) tracker = listing.tracker;
    g_autoptr(vt_samples) samples =
        listing.profile.event ? vt_samples_new(listing.flow->model) : NULL;

    listing.samples = samples;
    vt_flow_add(listing.flow, &listing.profile);
    reading->quiet = true;

    bool decoded = vt_reading_run(reading, error);

    g_array_unref(listing.values);
    if (listing.lines_left)
        fwrite(text->str, 1, text->len, out.file);
    if (!vt_out_close(&out, decoded ? error : NULL) || !decoded)
        return false;
    vt_reading_warn(reading);
    return true;
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(vt_reading_options) options = {0};
    char **operands =
        vt_reading_parse(&options, (struct vt_usage){usage, examples}, argc, argv, error);
    int kind = operands ? vt_option_choose(operands[0] ?: kinds[0], kinds, error) : -1;

    if (kind < 0)
        return VT_EXIT_FAILED;
    if (operands[0] && operands[1])
        return !vt_fail(error, VT_ERROR_USAGE,
                        "'%s' is not expected here: name a recording with -i", operands[1]);
    if (options.paths->len > 1)
        return !vt_fail(error, VT_ERROR_USAGE,
                        "recordings have no order among them: list one at a time");

    g_autoptr(vt_reading) reading = vt_reading_open(&options, error);

    if (reading && starters[kind] == vt_list_bytecodes && !reading->inputs->model->java)
        return !vt_fail(error, VT_ERROR_FAILED,
                        "%s holds no Java methods: record `java` itself, or attach to it with -p",
                        reading->inputs->path);
    return reading && list(reading, kind, error) ? VT_EXIT_OK : VT_EXIT_FAILED;
}

const struct vt_command vt_script_command = {
    "script", "List the calls, branches or instructions in order", run};
