/* `vtrace import`: turns plain Intel PT packets, or another tool's recording, into a recording. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/base/options.h"
#include "cli/base/out.h"
#include "cli/command.h"
#include "decoder/import/open.h"

#define MAX_MTC_PERIOD 15

struct request {
    const char *input;
    const char *output;
    struct vt_import_options options;
    struct vt_raw_trace trace;
    GArray *images;
    GStringChunk *paths;
};

/* Reads the @count numbers of @text, which '/' parts, each up to @max. */
static bool parse_numbers(const char *text, uint64_t *numbers, size_t count, uint64_t max)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 0);

    if (g_strv_length(parts) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!vt_import_number(parts[i], max, &numbers[i]))
            return false;
    }
    return true;
}

static bool parse_cpu(const char *text, void *target, GError **error)
{
    struct vt_pt_config *config = target;
    uint64_t numbers[3];

    if (!parse_numbers(text, numbers, G_N_ELEMENTS(numbers), UINT8_MAX) || !numbers[0])
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s' is not a family, model and stepping such as 6/85/4: /proc/cpuinfo on "
                       "the traced machine has them",
                       text);
    config->family = numbers[0];
    config->model = numbers[1];
    config->stepping = numbers[2];
    return true;
}

static bool parse_mtc(const char *text, void *target, GError **error)
{
    struct vt_pt_config *config = target;
    uint64_t numbers[3];

    if (!parse_numbers(text, numbers, G_N_ELEMENTS(numbers), UINT32_MAX) ||
        numbers[0] > MAX_MTC_PERIOD || !numbers[1] || !numbers[2])
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s' is not an MTC period and CPUID 0x15's EAX and EBX, such as 3/2/308",
                       text);
    config->mtc_period = numbers[0];
    config->tsc_denominator = numbers[1];
    config->tsc_numerator = numbers[2];
    return true;
}

static bool add_image(struct request *request, const char *text, bool is_elf, GError **error)
{
    const char *colon = strrchr(text, ':');
    struct vt_raw_image image = {.path = text, .is_elf = is_elf};

    /* A colon may also be part of the file's name. */
    if (colon && !g_file_test(text, G_FILE_TEST_EXISTS)) {
        if (g_ascii_strncasecmp(colon, ":0x", 3) ||
            !parse_numbers(colon + 1, &image.address, 1, UINT64_MAX))
            return vt_fail(error, VT_ERROR_USAGE, "'%s' is not an address such as 0x400000",
                           colon + 1);
        image.path = g_string_chunk_insert_len(request->paths, text, colon - text);
        image.has_address = true;
    } else if (!is_elf) {
        return vt_fail(error, VT_ERROR_USAGE, "'%s' needs an address, as in code.bin:0x400000",
                       text);
    }
    g_array_append_val(request->images, image);
    return true;
}

static bool parse_elf(const char *text, void *target, GError **error)
{
    return add_image(target, text, true, error);
}

static bool parse_raw(const char *text, void *target, GError **error)
{
    return add_image(target, text, false, error);
}

static bool check(const struct request *request, char **operands, GError **error)
{
    const struct vt_raw_trace *trace = &request->trace;

    if (*operands)
        return vt_fail(error, VT_ERROR_USAGE, "unexpected '%s': name the input with --pt or -i",
                       *operands);
    if (!request->input == !trace->path)
        return vt_fail(error, VT_ERROR_USAGE, "name one input, with --pt FILE or -i PATH");
    if (!request->output)
        return vt_fail(error, VT_ERROR_USAGE, "name the recording to write, with -o FILE");
    if (request->input && (request->images->len || trace->config.family || trace->tsc_mhz ||
                           trace->config.tsc_numerator))
        return vt_fail(error, VT_ERROR_USAGE,
                       "--cpu, --elf, --raw, --tsc-mhz and --mtc go with --pt, not with -i");
    if (trace->path && !trace->config.family)
        return vt_fail(error, VT_ERROR_USAGE,
                       "--pt needs --cpu F/M/S, since each CPU has its own errata");
    if (trace->path && !request->images->len)
        return vt_fail(error, VT_ERROR_USAGE, "--pt needs the traced code, from --elf or --raw");
    if (trace->config.tsc_numerator && !trace->tsc_mhz)
        return vt_fail(error, VT_ERROR_USAGE, "--mtc needs --tsc-mhz");
    return true;
}

static bool parse(struct request *request, int argc, char **argv, GError **error)
{
    struct vt_raw_trace *trace = &request->trace;
    const struct vt_option options[] = {
        {"output", 'o', "FILE", vt_option_text, &request->output,
         "the recording to write; an existing one becomes FILE.old"},
        {.help = "Plain Intel PT packets"},
        {"pt", 0, "FILE", vt_option_text, &trace->path, "one thread's trace"},
        {"cpu", 0, "F/M/S", parse_cpu, &trace->config, "the CPU's family, model and stepping"},
        {"elf", 0, "FILE[:BASE]", parse_elf, request,
         "traced code, with its lowest segment at BASE"},
        {"raw", 0, "FILE:ADDRESS", parse_raw, request, "plain machine code at ADDRESS"},
        {"tsc-mhz", 0, "N", vt_option_count, &trace->tsc_mhz, "the TSC's frequency, for times"},
        {"mtc", 0, "PERIOD/EAX/EBX", parse_mtc, &trace->config,
         "the MTC period and CPUID 0x15's ratio, for finer times"},
        {.help = "Another tool's recording"},
        {"input", 'i', "PATH", vt_option_text, &request->input,
         "a perf.data, an LLDB trace bundle or an Arm snapshot"},
        {"symfs", 0, "DIR", vt_option_text, &request->options.symfs,
         "look for the traced files under DIR"},
        {0},
    };
    const struct vt_usage usage = {
        .text = "Usage: vtrace import --pt FILE --cpu F/M/S [--elf FILE[:BASE]]... "
                "[--raw FILE:ADDRESS]... -o FILE\n"
                "       vtrace import -i PATH [--symfs DIR] -o FILE\n\n"
                "Makes a recording that holds the trace along with its code.",
        .examples = "  vtrace import --pt trace.bin --cpu 6/85/4 --elf ./app -o vtrace.data\n"
                    "  vtrace import -i perf.data --symfs ./sysroot -o vtrace.data\n",
        .options = options,
    };
    char **operands = vt_options_parse(&usage, argc, argv, error);

    trace->images = (const struct vt_raw_image *)request->images->data;
    trace->image_count = request->images->len;
    return operands && check(request, operands, error);
}

static void say(const char *text, G_GNUC_UNUSED void *data)
{
    vt_say("%s", text);
}

/* Only a whole recording takes the output's name. */
static bool write_recording(const struct request *request, GError **error)
{
    g_autofree char *partial = g_strconcat(request->output, ".XXXXXX", NULL);
    g_autofree char *old = g_strconcat(request->output, ".old", NULL);
    bool exists = g_file_test(request->output, G_FILE_TEST_EXISTS);

    if (exists && !g_file_test(request->output, G_FILE_TEST_IS_REGULAR))
        return vt_fail(error, VT_ERROR_FAILED, "cannot write %s: it is not a regular file",
                       request->output);

    int fd = g_mkstemp_full(partial, O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0)
        return vt_fail_errno(error, "cannot write %s", request->output);

    bool written = request->input ? vt_import_convert(request->input, &request->options, fd, error)
                                  : vt_import_raw(&request->trace, fd, error);

    if (written &&
        ((exists && rename(request->output, old) < 0) || rename(partial, request->output) < 0))
        written = vt_fail_errno(error, "cannot write %s", request->output);
    if (!written)
        unlink(partial);
    return written;
}

static int run(int argc, char **argv, GError **error)
{
    g_autoptr(GArray) images = g_array_new(FALSE, FALSE, sizeof(struct vt_raw_image));
    g_autoptr(GStringChunk) paths = g_string_chunk_new(PATH_MAX);
    struct request request = {.options.notice = say, .images = images, .paths = paths};

    if (!parse(&request, argc, argv, error) || !write_recording(&request, error))
        return VT_EXIT_FAILED;
    vt_say("imported %s -> %s", request.input ?: request.trace.path, request.output);
    return VT_EXIT_OK;
}

const struct vt_command vt_import_command = {
    "import", "turn plain Intel PT packets or another tool's trace into a recording", run};
