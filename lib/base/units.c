#include "lib/base/units.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

struct unit {
    const char *name;
    double scale;
};

uint64_t vt_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * VT_SECOND + now.tv_nsec;
}

/* A decimal number followed by one of @units. */
static bool parse_quantity(const char *text, const struct unit *units, double *value)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double number = g_ascii_strtod(text, &end);

    if (!digits || end != text + digits)
        return false;
    end += strspn(end, " ");
    for (; units->name; units++) {
        if (!g_ascii_strcasecmp(end, units->name) || (number == 0 && !*end)) {
            *value = number * units->scale;
            return *value < 0x1p63;
        }
    }
    return false;
}

bool vt_parse_time(const char *text, uint64_t *time_ns, GError **error)
{
    static const struct unit units[] = {{"ns", 1},     {"us", 1e3},   {"µs", 1e3},
                                        {"ms", 1e6},   {"s", 1e9},    {"m", 60e9},
                                        {"min", 60e9}, {"h", 3600e9}, {NULL}};
    double value;

    if (!parse_quantity(text, units, &value))
        return vt_fail(error, VT_ERROR_USAGE,
                       "'%s' is not a time: give a number and a unit, such as 250us, 10ms or 1.5s",
                       text);
    *time_ns = (uint64_t)(value + 0.5);
    return true;
}

bool vt_parse_size(const char *text, uint64_t *bytes, GError **error)
{
    static const struct unit units[] = {
        {"", 1},         {"b", 1},       {"k", 0x1p10},   {"kb", 0x1p10},  {"kib", 0x1p10},
        {"m", 0x1p20},   {"mb", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30},   {"gb", 0x1p30},
        {"gib", 0x1p30}, {"t", 0x1p40},  {"tb", 0x1p40},  {"tib", 0x1p40}, {NULL}};
    double value;

    if (!parse_quantity(text, units, &value))
        return vt_fail(error, VT_ERROR_USAGE, "'%s' is not a size: write it like 500K, 64M or 4G",
                       text);
    *bytes = (uint64_t)value;
    return true;
}

bool vt_parse_percent(const char *text, double *percent, GError **error)
{
    static const struct unit units[] = {{"", 1}, {"%", 1}, {NULL}};

    return parse_quantity(text, units, percent) ||
           vt_fail(error, VT_ERROR_USAGE, "'%s' is not a percentage: write it like 2 or 0.5%%",
                   text);
}

char *vt_format_count(uint64_t count)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRIu64, count);
    for (gssize at = (gssize)text->len - 3; at > 0; at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, FALSE);
}

char *vt_format_rounded(uint64_t count)
{
    static const struct unit units[] = {{"T", 1e12}, {"G", 1e9}, {"M", 1e6}};

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if ((double)count >= units[i].scale)
            return g_strdup_printf("%.1f %s", (double)count / units[i].scale, units[i].name);
    return vt_format_count(count);
}

char *vt_format_time(uint64_t time_ns)
{
    static const struct unit units[] = {{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}};

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        double value = (double)time_ns / units[i].scale;

        if (value >= 1)
            return g_strdup_printf("%.*f %s", (value < 10) + (value < 100), value, units[i].name);
    }
    return g_strdup_printf("%" PRIu64 " ns", time_ns);
}
