/* Times, sizes and counts, as users type them and as vtrace shows them. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define VT_US 1000ULL
#define VT_MS 1000000ULL
#define VT_SECOND 1000000000ULL

/* CLOCK_MONOTONIC. */
uint64_t vt_now_ns(void);

/* "1.5s": the unit is one of ns, us, ms, s, m and h, and only zero may go without. */
bool vt_parse_time(const char *text, uint64_t *time_ns, GError **error);

/* "64M": K, M, G and T are powers of 1024, in either case, and may be followed by B or iB. */
bool vt_parse_size(const char *text, uint64_t *bytes, GError **error);

/* "2" or "0.5%". */
bool vt_parse_percent(const char *text, double *percent, GError **error);

/* "38,112", "2.1 G" and "1.25 ms". Free each with g_free(). */
char *vt_format_count(uint64_t count);
char *vt_format_rounded(uint64_t count);
char *vt_format_time(uint64_t time_ns);

/* The whole part of @number, or the nearest that fits: a recording's figures may be anything. */
static inline uint64_t vt_whole(double number)
{
    return number >= 0x1p64 ? UINT64_MAX : number > 0 ? (uint64_t)number : 0;
}
