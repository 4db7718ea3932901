#include <string.h>

#include "cli/reading/reading.h"
#include "lib/base/units.h"

#define MAX_JOBS 1024

static bool parse_top(const char *text, void *target, GError **error)
{
    uint64_t top = SIZE_MAX;

    if (strcmp(text, "all") && !vt_option_count(text, &top, error))
        return false;
    *(size_t *)target = top;
    return true;
}

static bool parse_bounded(const char *text, uint64_t most, uint32_t *target, GError **error)
{
    uint64_t number;

    if (!vt_option_count(text, &number, error))
        return false;
    *target = number;
    return number <= most ||
           vt_fail(error, VT_ERROR_USAGE, "%s is past the limit of %" G_GUINT64_FORMAT, text, most);
}

static bool parse_jobs(const char *text, void *target, GError **error)
{
    return parse_bounded(text, MAX_JOBS, target, error);
}

static bool parse_tid(const char *text, void *target, GError **error)
{
    return parse_bounded(text, UINT32_MAX, target, error);
}

static bool parse_call(const char *text, void *target, GError **error)
{
    return vt_call_id_parse(text, target, error);
}

static bool parse_cost(const char *text, void *target, GError **error)
{
    int choice =
        vt_option_choose(text, (const char *[]){"instructions", "wall", "wait", NULL}, error);

    *(enum vt_ranking *)target = MAX(choice, 0);
    return choice >= 0;
}

static bool parse_decoder(const char *text, void *target, GError **error)
{
    int choice = vt_option_choose(text, (const char *[]){"fast", "reference", NULL}, error);

    *(bool *)target = choice == 1;
    return choice >= 0;
}

/* In "10-20ms" the start takes the unit of the end. */
static bool parse_range(const char *text, void *target, GError **error)
{
    struct vt_flow_options *flow = target;
    const char *dash = strchr(text, '-');

    if (!dash || !strcmp(text, "-"))
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s' is not a stretch of time: write it like 1s-1.5s, 200ms- or -3s", text);

    const char *until = dash + 1;
    bool bare = dash > text && g_ascii_isdigit(dash[-1]);
    g_autofree char *from = g_strdup_printf("%.*s%s", (int)(dash - text), text,
                                            bare ? until + strspn(until, "0123456789.") : "");

    flow->from_ns = flow->until_ns = 0;
    if ((*from && !vt_parse_time(from, &flow->from_ns, error)) ||
        (*until && !vt_parse_time(until, &flow->until_ns, error)))
        return false;
    return !*until || flow->until_ns > flow->from_ns ||
           vt_fail(error, VT_ERROR_USAGE, "'%s' does not end after it starts", text);
}

char **vt_reading_parse(struct vt_reading_options *options, struct vt_usage usage, int argc,
                        char **argv, GError **error)
{
    struct vt_flow_options *flow = &options->flow;

    options->paths = g_ptr_array_new();
    usage.more_options = (const struct vt_option[]){
        {.help = "Input"},
        {"input", 'i', "PATH", vt_option_texts, options->paths,
         "A recording (vtrace.data by default), a perf.data, an LLDB trace bundle's JSON file or "
         "an Arm snapshot folder. Several merge into one profile"},
        {"symfs", 0, "DIR", vt_option_text, &options->symfs,
         "Look for source files, and an imported trace's binaries, under DIR"},
        {"recover", 0, NULL, vt_option_flag, &flow->recover,
         "Infer what ran in short gaps, and mark it as inferred"},
        {"decoder", 0, "NAME", parse_decoder, &flow->reference,
         "fast, or reference for libipt or OpenCSD alone"},
        {"jobs", 'j', "N", parse_jobs, &flow->jobs, "Decode on N cores; all by default"},
        {.help = "Selection"},
        {"function", 0, "GLOB", vt_option_text, &options->function,
         "Only the rows of these functions"},
        {"module", 0, "GLOB", vt_option_text, &options->module,
         "Only the rows of these programs and libraries"},
        {"under", 0, "FUNC", vt_option_text, &flow->under,
         "Count only calls of FUNC, with all beneath them"},
        {"call", 0, "ID", parse_call, &flow->call,
         "Count only this call; `report calls` lists the ids"},
        {"thread", 0, "TID", parse_tid, &flow->tid, "Count only this thread"},
        {"time", 0, "A-B", parse_range, flow,
         "Count only this stretch, from the recording's start: 1s-1.5s"},
        {"cost", 0, "COST", parse_cost, &options->ranking,
         "Rank by instructions (the default), wall or wait"},
        {"top", 0, "N", parse_top, &options->top, "Show N rows, or all"},
        {0},
    };
    return vt_options_parse(&usage, argc, argv, error);
}

void vt_reading_options_clear(struct vt_reading_options *options)
{
    g_clear_pointer(&options->paths, g_ptr_array_unref);
    g_clear_pointer(&options->caches, g_ptr_array_unref);
    g_clear_pointer(&options->metrics, g_ptr_array_unref);
}
