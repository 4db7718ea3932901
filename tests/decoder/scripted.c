/*
 * libipt's scripted traces. They are not part of the project: assemble each NAME.ptt with libipt's
 * pttc, in the folder libipt-ptt of VTRACE_TEST_TRACES.
 */
#include <glob.h>
#include <intel-pt.h>

#include "tests/support/run.h"

TestSuite(scripted, .init = vt_enter_scratch, .fini = vt_leave_scratch);

struct script {
    char *stem;
    uint64_t origin;
    struct pt_cpu cpu;
};

/* The number that @pattern finds in @text, or @otherwise. */
static uint64_t number_in(const char *text, const char *pattern, uint64_t otherwise)
{
    GMatchInfo *match;

    if (!g_regex_match(g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL), text, 0, &match))
        return otherwise;
    return strtoull(g_match_info_fetch(match, 1), NULL, 0);
}

static struct script read_script(const char *trace)
{
    struct script script = {g_strndup(trace, strlen(trace) - strlen(".pt"))};
    char *text;

    cr_assert(g_file_get_contents(g_strconcat(script.stem, ".ptt", NULL), &text, NULL, NULL));
    script.origin = number_in(text, "^org (\\w+)", 0);
    script.cpu = (struct pt_cpu){pcv_intel, 6, number_in(text, "^; +cpu 6/(\\d+)", 1)};
    return script;
}

/* What libipt's instruction decoder lists, or NULL if it meets an error. */
static char *list_by_libipt(const struct script *script, const char *trace)
{
    GString *listing = g_string_new("");
    struct pt_config config = {sizeof(config), .cpu = script->cpu};
    size_t size;

    cr_assert(g_file_get_contents(trace, (char **)&config.begin, &size, NULL));
    config.end = config.begin + size;
    pt_cpu_errata(&config.errata, &config.cpu);

    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);

    pt_image_add_file(pt_insn_get_image(decoder), g_strconcat(script->stem, ".bin", NULL), 0,
                      UINT32_MAX, NULL, script->origin);

    int status = pt_insn_sync_forward(decoder);

    while (status >= 0) {
        struct pt_insn insn = {0};
        struct pt_event event;

        if (status & pts_event_pending)
            status = pt_insn_event(decoder, &event, sizeof(event));
        else if (status & pts_eos)
            return listing->str;
        else
            status = pt_insn_next(decoder, &insn, sizeof(insn));
        if (insn.iclass != ptic_error)
            g_string_append_printf(listing, "%lx\n", insn.ip);
    }
    return status == -pte_eos ? listing->str : NULL;
}

Test(scripted, whatever_libipt_decodes_is_decoded_alike)
{
    const char *folder = g_getenv("VTRACE_TEST_TRACES");
    GString *failures = g_string_new("");
    unsigned compared = 0;
    glob_t traces;

    if (!folder || glob(g_strconcat(folder, "/libipt-ptt/*.pt", NULL), 0, NULL, &traces))
        cr_skip_test("VTRACE_TEST_TRACES has no assembled libipt-ptt/*.pt");
    for (size_t i = 0; i < traces.gl_pathc; i++) {
        struct script script = read_script(traces.gl_pathv[i]);
        const char *expected = list_by_libipt(&script, traces.gl_pathv[i]);

        if (!expected || !*expected)
            continue;
        compared++;
        vt_run_ok("vtrace import --pt %s.pt --cpu 6/%u/0 --raw %s.bin:%#lx -o t.data", script.stem,
                  script.cpu.model, script.stem, script.origin);
        for (int reference = 0; reference < 2; reference++) {
            const char *found =
                vt_run_ok(
                    VT_PROGRAM("decoder/dump") " %s --list t.data | awk 'NF == 2 { print $1 }'",
                    reference ? "-r" : "")
                    .out;

            if (strcmp(found, expected))
                g_string_append_printf(
                    failures, "%s, %s: [%s], not [%s]\n", g_path_get_basename(script.stem),
                    reference ? "reference" : "fast", g_strdelimit(g_strdup(found), "\n", ' '),
                    g_strdelimit(g_strdup(expected), "\n", ' '));
        }
    }
    cr_assert_gt(compared, 100);
    cr_assert(!failures->len, "of %u traces:\n%s", compared, failures->str);
}
