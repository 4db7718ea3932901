/* What probes are made from: `--value` specifications, and a target's ELF file with its DWARF. */
#include "lib/image/extents.h"
#include "lib/image/lines.h"
#include "lib/image/unwind.h"
#include "lib/probe/offers.h"
#include "lib/probe/spec.h"
#include "tests/fuzz/fuzz.h"

#define MAX_FUNCTIONS 32

static struct vt_image *specimen;

static void resolve(char *const *texts, struct vt_image *image)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(vt_specs) specs = vt_specs_parse(texts, &error);

    if (!specs && !error)
        vt_fuzz_fail("a specification was refused with no message");
    if (specs) {
        g_ptr_array_unref(vt_specs_resolve(specs, image));
        vt_specs_all_matched(specs, &error);
    }
}

static void start_specs(void)
{
    specimen = vt_image_open("fixtures/specimen-x86_64", NULL);
    if (!specimen)
        vt_fuzz_fail("there is no fixtures/specimen-x86_64 here");
}

/* Each line is one option. */
static void run_specs(struct vt_cursor input)
{
    g_autofree char *text = g_strndup((const char *)input.at, vt_cursor_left(&input));
    g_auto(GStrv) texts = g_strsplit(text, "\n", -1);

    resolve(texts, specimen);
}

const struct vt_fuzz_target vt_specs_target = {run_specs, start_specs};

/* A stack on which every word is the address of the word. */
static bool read_stack(G_GNUC_UNUSED void *data, uint64_t address, uint64_t *value)
{
    *value = address;
    return true;
}

static struct vt_image *locate(void *image, uint64_t address, uint64_t *file_offset)
{
    *file_offset = address;
    return image;
}

static void inspect(struct vt_image *image, const struct vt_function *function)
{
    size_t count;
    const struct vt_function_part *body = vt_image_function_parts(image, function, &count);
    uint64_t last = count ? body->end - 1 : function->entry;
    struct vt_unwind_target target = {last, .data = image, read_stack, locate};
    struct vt_source_frame frames[4];
    uint64_t returns[4];

    for (enum vt_site_kind kind = VT_SITE_ENTRY; kind <= VT_SITE_RETURN; kind++) {
        struct vt_site *site =
            vt_site_new_default(image, kind, kind == VT_SITE_ENTRY ? function->entry : last);

        g_clear_pointer(&site, vt_site_free);
    }
    vt_image_function_name(image, function);
    vt_image_frames(image, last, frames, G_N_ELEMENTS(frames));
    vt_image_landing_pad(image, last);
    vt_unwind(&target, returns, G_N_ELEMENTS(returns));
}

static void run_elf(struct vt_cursor input)
{
    g_autofree char *path = vt_fuzz_path("program");
    size_t count;

    vt_fuzz_write(path, input);

    g_autoptr(vt_image) image = vt_image_open(path, NULL);
    const struct vt_function *functions = vt_image_functions(image, &count);

    for (size_t i = 0; i < MIN(count, MAX_FUNCTIONS); i++)
        inspect(image, &functions[i]);
    g_array_unref(vt_image_extents(image, VT_CHUNK_FILE, true));
    g_array_unref(vt_image_extents(image, VT_CHUNK_DEBUG, true));
    g_array_unref(vt_image_all_lines(image));
    g_array_unref(vt_image_probe_places(image, "*"));
    resolve((char *[]){"*:*", "weigh:*item,total", "specimen.c:60:*", "usdt:*:*:*", NULL}, image);
}

const struct vt_fuzz_target vt_elf_target = {run_elf};
