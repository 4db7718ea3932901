/* `vtrace list`. */
#include <sys/mman.h>

#include "cli/base/options.h"
#include "cli/command.h"
#include "cli/table/table.h"
#include "collector/process.h"
#include "lib/probe/offers.h"

static const struct vt_column columns[] = {
    {"function"}, {"module"}, {"address"}, {"inlined_copies"}, {"only_inlined"}, {"values"}, {0},
};

static void add_image(struct vt_table *table, struct vt_image *image, const char *glob)
{
    g_autoptr(GArray) places = vt_image_probe_places(image, glob);

    for (guint i = 0; i < places->len; i++) {
        const struct vt_probe_place *place = &g_array_index(places, struct vt_probe_place, i);
        json_object *row = vt_table_add(table);

        vt_row_set_text(row, "function", place->where);
        vt_row_set_text(row, "module", vt_image_name(image));
        vt_row_set_address(row, "address", vt_image_link_address(image, place->file_offset));
        vt_row_set_count(row, "inlined_copies", place->inlined_copies);
        vt_row_set(row, "only_inlined", json_object_new_boolean(place->only_inlined));

        json_object *values = vt_row_add_list(row, "values");

        for (guint j = 0; j < place->offers->len; j++) {
            const struct vt_offer *offer = &g_array_index(place->offers, struct vt_offer, j);
            json_object *item = vt_list_add_object(values);

            vt_row_set_text(item, "name", offer->value);
            vt_row_set_text(item, "type", offer->type);
            vt_row_set_text(item, "unavailable", offer->unavailable);
        }
    }
    if (places->len && !vt_image_has_dwarf(image))
        vt_table_note(table,
                      "%s has no debug information: name its values as arg1, arg2... and return",
                      vt_image_name(image));
}

static bool add_program(struct vt_table *table, const char *name, const char *glob, GError **error)
{
    g_autofree char *found =
        g_file_test(name, G_FILE_TEST_EXISTS) ? NULL : g_find_program_in_path(name);
    g_autofree char *real = realpath(found ? found : name, NULL);
    g_autoptr(vt_image) image = vt_image_open_fetching(real ? real : name, error);

    if (!image)
        return false;
    if (!vt_image_arch(image))
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s is not an ELF file for x86-64 or AArch64: name a program or a library",
                       name);
    add_image(table, image, glob);
    return true;
}

static bool add_process(struct vt_table *table, pid_t pid, const char *glob, GError **error)
{
    g_autoptr(GArray) mappings = vt_process_mappings(pid, error);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *mapping = &g_array_index(mappings, struct vt_vma, i);

        if (!(mapping->protection & PROT_EXEC) || *mapping->path != '/' ||
            !g_hash_table_add(seen, mapping->path))
            continue;

        g_autofree char *path = g_strdup_printf("/proc/%d/root%s", pid, mapping->path);
        g_autoptr(GError) failure = NULL;

        if (!add_program(table, path, glob, &failure))
            vt_table_note(table, "%s", failure->message);
    }
    return mappings;
}

static void print_row(const json_object *row, bool with_module, struct vt_out *out)
{
    uint64_t copies = vt_row_count(row, "inlined_copies");
    unsigned width = 0;

    if (with_module)
        vt_print(out, VT_STYLE_DIM, "%s:", vt_row_text(row, "module"));
    vt_print(out, VT_STYLE_BOLD, "%s", vt_row_text(row, "function"));
    if (copies)
        vt_print(out, VT_STYLE_DIM, "  (%s inlined, in %" G_GUINT64_FORMAT " %s)",
                 json_object_get_boolean(json_object_object_get(row, "only_inlined")) ? "only"
                                                                                      : "also",
                 copies, copies == 1 ? "place" : "places");
    vt_print(out, VT_STYLE_PLAIN, "\n");
    for (size_t i = 0; i < vt_row_length(row, "values"); i++)
        width = MAX(width, vt_text_width(vt_row_text(vt_row_item(row, "values", i), "name")));
    for (size_t i = 0; i < vt_row_length(row, "values"); i++) {
        const json_object *value = vt_row_item(row, "values", i);
        const char *unavailable = vt_row_text(value, "unavailable");

        vt_print(out, VT_STYLE_VALUE, "    %-*s", (int)width, vt_row_text(value, "name"));
        vt_print(out, VT_STYLE_PLAIN, "  %s", vt_row_text(value, "type"));
        vt_print(out, VT_STYLE_WARNING, *unavailable ? "  (%s)\n" : "%s\n", unavailable);
    }
}

static bool print(struct vt_table *table, bool json, bool with_module, GError **error)
{
    struct vt_out out = vt_out_open(!json);

    if (json) {
        vt_table_print_json(table, &out);
    } else {
        for (size_t i = 0; i < vt_table_length(table); i++)
            print_row(vt_table_row(table, i), with_module, &out);
        vt_table_print_notes(table, &out);
    }
    return vt_out_close(&out, error);
}

static int run(int argc, char **argv, GError **error)
{
    uint64_t pid = 0;
    bool json = false;
    const struct vt_option options[] = {
        {"pid", 'p', "PID", vt_option_count, &pid,
         "list the program and libraries of this process"},
        {"json", 0, NULL, vt_option_flag, &json, "print JSON"},
        {0},
    };
    struct vt_usage usage = {
        .text =
            "Usage: vtrace list (BINARY | -p PID) [GLOB]\n\n"
            "Lists functions and USDT probes, with the values that `vtrace record --value` can\n"
            "sample in them.",
        .examples = "  vtrace list ./server 'parse*'\n"
                    "  vtrace list -p 4711 'usdt:*'",
        .options = options,
    };
    char **operands = vt_options_parse(&usage, argc, argv, error);
    g_autoptr(vt_table) table = vt_table_new("list", columns, 0);

    if (!operands)
        return VT_EXIT_FAILED;

    guint count = g_strv_length(operands);

    if (count < !pid || count > 1U + !pid || pid > INT32_MAX) {
        vt_fail(error, VT_ERROR_USAGE, "name a program or -p PID, and at most one glob, in quotes");
        return VT_EXIT_FAILED;
    }

    const char *glob = operands[!pid] ? operands[!pid] : "*";

    if (!(pid ? add_process(table, (pid_t)pid, glob, error)
              : add_program(table, *operands, glob, error)))
        return VT_EXIT_FAILED;
    if (!vt_table_length(table)) {
        vt_fail(error, VT_ERROR_FAILED, "no function or probe matches '%s': %s", glob,
                operands[!pid] ? "try a wider glob"
                               : "the file is stripped, so install its debug symbols");
        return VT_EXIT_FAILED;
    }
    return print(table, json, pid, error) ? VT_EXIT_OK : VT_EXIT_FAILED;
}

const struct vt_command vt_list_command = {
    .name = "list",
    .summary = "list functions and the values that can be probed in them",
    .run = run,
};
