#include "cli/reading/source.h"

#include <string.h>
#include <sys/stat.h>

#define MAX_SOURCE_SIZE (64 << 20)
#define TAB_WIDTH 8
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct vt_sources {
    const struct vt_reading *reading;
    GHashTable *texts; /* by path */
};

static void free_text(void *data)
{
    struct vt_source_text *text = data;

    g_ptr_array_unref(text->lines);
    g_free(text->path);
    g_free(text->warning);
    g_free(text);
}

struct vt_sources *vt_sources_new(const struct vt_reading *reading)
{
    struct vt_sources *sources = g_new(struct vt_sources, 1);

    *sources = (struct vt_sources){
        reading, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_text)};
    return sources;
}

void vt_sources_free(struct vt_sources *sources)
{
    g_hash_table_destroy(sources->texts);
    g_free(sources);
}

/* The recording chooses the path, so it may be a device, a FIFO or an endless file of /proc. */
static bool read_source(const char *path, char **contents, size_t *size)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
           status.st_size <= MAX_SOURCE_SIZE && g_file_get_contents(path, contents, size, NULL);
}

/* Compilers end a line at LF, CRLF or a lone CR. */
static void split_lines(const char *text, GPtrArray *lines)
{
    if (g_str_has_prefix(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    while (*text) {
        GString *line = g_string_new(NULL);

        for (; *text && *text != '\r' && *text != '\n'; text++) {
            if (*text == '\t')
                g_string_append_len(line, "        ", TAB_WIDTH - line->len % TAB_WIDTH);
            else
                g_string_append_c(line, *text);
        }
        text += *text == '\r';
        text += *text == '\n';
        g_ptr_array_add(lines, g_string_free(line, FALSE));
    }
}

static void load_text(const struct vt_reading *reading, const char *path,
                      struct vt_source_text *text)
{
    const char *symfs = reading->options.symfs;
    g_autofree char *moved = symfs ? g_build_filename(symfs, path, NULL) : NULL;
    g_autofree char *contents = NULL;
    size_t size;

    text->path = g_strdup(moved && g_file_test(moved, G_FILE_TEST_EXISTS) ? moved : path);
    if (!read_source(text->path, &contents, &size)) {
        text->warning = g_strdup_printf(
            "cannot read the source file %s: --symfs DIR looks for it under DIR", path);
        return;
    }
    split_lines(contents, text->lines);
    for (size_t i = 0; i < reading->input_count && !text->warning; i++)
        if (vt_images_source_changed(reading->inputs[i].model->images, path, contents, size))
            text->warning = g_strdup_printf(
                "%s has changed since the recording, so its text may not match the line numbers",
                path);
}

const struct vt_source_text *vt_sources_get(struct vt_sources *sources, const char *path)
{
    struct vt_source_text *text = g_hash_table_lookup(sources->texts, path);

    if (!text) {
        text = g_new0(struct vt_source_text, 1);
        text->lines = g_ptr_array_new_with_free_func(g_free);
        load_text(sources->reading, path, text);
        g_hash_table_insert(sources->texts, g_strdup(path), text);
    }
    return text;
}

const char *vt_source_line(const struct vt_source_text *text, uint32_t line)
{
    return line >= 1 && line <= text->lines->len ? text->lines->pdata[line - 1] : NULL;
}
