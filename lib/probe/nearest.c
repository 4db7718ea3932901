#include "lib/probe/nearest.h"

#define MAX_LENGTH 80

/* Levenshtein's, ignoring case. */
static unsigned edit_distance(const char *a, const char *b)
{
    size_t length = strnlen(b, MAX_LENGTH);
    unsigned row[MAX_LENGTH + 1];

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < MAX_LENGTH; i++) {
        unsigned diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            unsigned changed = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* A name that is typed without its namespaces or package is compared without them. */
static unsigned distance(const char *wanted, const char *name)
{
    const char *last = name + strlen(name);

    while (last > name && !strchr(":.", last[-1]))
        last--;
    return MIN(edit_distance(wanted, name), edit_distance(wanted, last));
}

void vt_nearest_offer(struct vt_nearest *nearest, const char *name)
{
    unsigned far = distance(nearest->wanted, name);
    unsigned place = 0;

    for (; place < VT_NEAREST_COUNT && nearest->names[place] && nearest->distances[place] <= far;
         place++) {
        if (!strcmp(nearest->names[place], name))
            return;
    }
    if (place == VT_NEAREST_COUNT || !*name)
        return;
    g_free(nearest->names[VT_NEAREST_COUNT - 1]);
    for (unsigned i = VT_NEAREST_COUNT - 1; i > place; i--) {
        nearest->names[i] = nearest->names[i - 1];
        nearest->distances[i] = nearest->distances[i - 1];
    }
    nearest->names[place] = g_strdup(name);
    nearest->distances[place] = far;
}

char *vt_nearest_finish(struct vt_nearest *nearest)
{
    GString *text = g_string_new(NULL);
    unsigned count = 0;

    /* Beside a near miss, the others would only distract. */
    while (count < VT_NEAREST_COUNT && nearest->names[count] &&
           nearest->distances[count] <= 2 * nearest->distances[0])
        count++;
    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s",
                               !i              ? ""
                               : i + 1 < count ? ", "
                                               : " or ",
                               nearest->names[i]);
    for (unsigned i = 0; i < VT_NEAREST_COUNT; i++)
        g_clear_pointer(&nearest->names[i], g_free);
    return g_string_free(text, !count);
}
