#include "collector/filter.h"

#include <fnmatch.h>

struct vt_filter {
    char **names;
    int matched[];
};

struct vt_filter *vt_filter_new(char **names)
{
    struct vt_filter *filter = g_malloc0(sizeof(*filter) + g_strv_length(names) * sizeof(int));

    filter->names = names;
    return filter;
}

bool vt_filter_names_module(const char *name, const char *path)
{
    g_autofree char *whole = strchr(name, '/') ? g_canonicalize_filename(name, NULL) : NULL;
    g_autofree char *base = g_path_get_basename(path);

    return whole ? !strcmp(whole, path) : !fnmatch(name, base, 0);
}

bool vt_filter_admits(struct vt_filter *filter, struct vt_image *image,
                      const struct vt_function *function)
{
    bool admitted = !filter;

    for (size_t i = 0; filter && image && filter->names[i]; i++) {
        if (vt_filter_names_module(filter->names[i], vt_image_path(image)) ||
            (function && vt_image_function_matches(image, function, filter->names[i]))) {
            g_atomic_int_set(&filter->matched[i], true);
            admitted = true;
        }
    }
    return admitted;
}

bool vt_filter_all_matched(const struct vt_filter *filter, GError **error)
{
    for (size_t i = 0; filter && filter->names[i]; i++)
        if (!filter->matched[i])
            return vt_fail(error, VT_ERROR_FAILED,
                           "--filter %s: no module or function of that name ran; see `vtrace list`",
                           filter->names[i]);
    return true;
}
