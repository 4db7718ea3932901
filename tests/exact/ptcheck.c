/*
 * Decodes what `vtrace export pt` wrote with libipt and nothing else, and prints the number of
 * instructions. Any decoding error is fatal.
 *
 * Usage: ptcheck [--list] FILE.pt...    Each has a FILE.images. --list prints every address
 * instead.
 */
#include <err.h>
#include <glib.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

/* A line is FILE OFFSET SIZE ADDRESS, and FILE may hold spaces. */
static void add_section(struct pt_image *image, struct pt_image_section_cache *cache,
                        const char *folder, char *line)
{
    uint64_t numbers[3];

    for (int i = 2; i >= 0; i--) {
        char *space = strrchr(line, ' ');

        if (!space)
            errx(1, "malformed section line: %s", line);
        numbers[i] = strtoull(space + 1, NULL, 0);
        *space = '\0';
    }

    g_autofree char *path = g_canonicalize_filename(line, folder);
    int id = pt_iscache_add_file(cache, path, numbers[0], numbers[1], numbers[2]);

    if (id < 0 || (id = pt_image_add_cached(image, cache, id, NULL)) < 0)
        errx(1, "%s: %s", path, pt_errstr(pt_errcode(id)));
}

static struct pt_image *load_image(const char *trace, struct pt_image_section_cache *cache)
{
    g_autofree char *path = g_strdup_printf("%.*s.images", (int)strlen(trace) - 3, trace);
    g_autofree char *absolute = g_canonicalize_filename(trace, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    g_autofree char *text = NULL;
    struct pt_image *image = pt_image_alloc(NULL);

    if (!g_file_get_contents(path, &text, NULL, NULL))
        errx(1, "cannot read %s", path);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            add_section(image, cache, folder, line);
    return image;
}

static void check_end(const char *trace, int status, uint64_t offset, uint64_t ip)
{
    if (status != -pte_eos)
        errx(1, "%s: at offset %#" PRIx64 ", near %#" PRIx64 ": %s", trace, offset, ip,
             pt_errstr(pt_errcode(status)));
}

static uint64_t count_blocks(const char *trace, const struct pt_config *config,
                             struct pt_image *image)
{
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
    struct pt_block block = {0};
    struct pt_event event;
    uint64_t count = 0, offset = 0;

    pt_blk_set_image(decoder, image);

    int status = pt_blk_sync_forward(decoder);

    while (status >= 0) {
        if (status & pts_event_pending) {
            status = pt_blk_event(decoder, &event, sizeof event);
            continue;
        }
        block.ninsn = 0;
        status = pt_blk_next(decoder, &block, sizeof block);
        count += block.ninsn;
    }
    pt_blk_get_offset(decoder, &offset);
    check_end(trace, status, offset, block.ip);
    pt_blk_free_decoder(decoder);
    return count;
}

static void list_instructions(const char *trace, const struct pt_config *config,
                              struct pt_image *image)
{
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
    struct pt_insn insn = {0};
    struct pt_event event;
    uint64_t offset = 0;

    pt_insn_set_image(decoder, image);

    int status = pt_insn_sync_forward(decoder);

    while (status >= 0) {
        if (status & pts_event_pending) {
            status = pt_insn_event(decoder, &event, sizeof event);
            continue;
        }
        insn.iclass = ptic_error;
        status = pt_insn_next(decoder, &insn, sizeof insn);
        if (insn.iclass != ptic_error)
            printf("%" PRIx64 "\n", insn.ip);
    }
    pt_insn_get_offset(decoder, &offset);
    check_end(trace, status, offset, insn.ip);
    pt_insn_free_decoder(decoder);
}

int main(int argc, char **argv)
{
    bool list = argc > 1 && !strcmp(argv[1], "--list");
    struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
    uint64_t count = 0;

    /* With no limit set, libipt unmaps a section and drops its block cache on each switch. */
    pt_iscache_set_limit(cache, UINT64_MAX);
    for (char **trace = argv + 1 + list; *trace; trace++) {
        g_autoptr(GMappedFile) file = g_mapped_file_new(*trace, FALSE, NULL);
        struct pt_config config;

        if (!file || !g_mapped_file_get_length(file))
            errx(1, "%s is missing or empty", *trace);
        pt_config_init(&config);
        config.begin = (uint8_t *)g_mapped_file_get_contents(file);
        config.end = config.begin + g_mapped_file_get_length(file);

        struct pt_image *image = load_image(*trace, cache);

        if (list)
            list_instructions(*trace, &config, image);
        else
            count += count_blocks(*trace, &config, image);
        pt_image_free(image);
    }
    if (!list)
        printf("%" PRIu64 "\n", count);
    return 0;
}
