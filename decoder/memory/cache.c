#include "decoder/memory/cache.h"

#include "lib/base/units.h"

#define MAX_WAYS 1024
#define MAX_LINES (1 << 24)

static bool parse_level(const char *text, struct vt_cache_shape *shape, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 0);
    guint64 ways, line = 64;

    if (g_strv_length(parts) < 2 || g_strv_length(parts) > 3)
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s' is not a cache: give its size, ways and line size, as in 32K:8:64",
                       text);
    if (!vt_parse_size(g_strstrip(parts[0]), &shape->size, error))
        return false;
    if (!g_ascii_string_to_unsigned(g_strstrip(parts[1]), 10, 1, MAX_WAYS, &ways, NULL))
        return vt_fail(error, VT_ERROR_USAGE, "'%s': a cache has 1 to %d ways", text, MAX_WAYS);
    if (parts[2] && (!g_ascii_string_to_unsigned(g_strstrip(parts[2]), 10, 8, 65536, &line, NULL) ||
                     line & (line - 1)))
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s': a line is a power of two, from 8 to 65536 bytes", text);
    if (!shape->size || shape->size % (ways * line))
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s': the size must be a multiple of the ways times the line size", text);
    shape->ways = ways;
    shape->line_bits = g_bit_storage(line) - 1;
    return shape->size / line <= MAX_LINES ||
           vt_fail(error, VT_ERROR_USAGE, "'%s' is past the limit of %d lines", text, MAX_LINES);
}

bool vt_hierarchy_parse(const char *text, struct vt_hierarchy *hierarchy, GError **error)
{
    g_auto(GStrv) levels = g_strsplit(text, ",", 0);

    hierarchy->count = g_strv_length(levels);
    if (!hierarchy->count || hierarchy->count > VT_CACHE_LEVELS)
        return vt_fail(error, VT_ERROR_USAGE,
                       "give 1 to %d levels of cache, as in 32K:8:64,1M:16:64", VT_CACHE_LEVELS);
    for (unsigned i = 0; i < hierarchy->count; i++)
        if (!parse_level(levels[i], &hierarchy->levels[i], error))
            return false;
    return true;
}

void vt_caches_init(struct vt_caches *caches, const struct vt_hierarchy *hierarchy)
{
    caches->count = hierarchy->count;
    for (unsigned i = 0; i < caches->count; i++) {
        const struct vt_cache_shape *shape = &hierarchy->levels[i];
        uint64_t lines = shape->size >> shape->line_bits;

        caches->levels[i] = (struct vt_cache_level){g_new0(uint64_t, lines), lines / shape->ways,
                                                    shape->ways, shape->line_bits};
    }
}

void vt_caches_clear(struct vt_caches *caches)
{
    while (caches->count)
        g_free(caches->levels[--caches->count].lines);
}
