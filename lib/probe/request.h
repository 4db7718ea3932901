/* One `--value` option, parsed; and what has come of it so far. For lib alone. */
#pragma once

#include "lib/probe/planner.h"

enum vt_request_kind {
    VT_REQUEST_FUNCTION,
    VT_REQUEST_LINE,
    VT_REQUEST_USDT,
};

struct vt_request {
    char *text;
    char *module; /* or NULL */
    enum vt_request_kind kind;
    char *where; /* a glob of functions or of probes, or a file */
    unsigned line;
    struct vt_expression *expression;

    bool saw_module;
    bool matched;
    char *problem;      /* why a place that was found did not match, or NULL */
    unsigned next_line; /* the first after @line that has code, or 0 */
};

/* Adds a request to @requests for each value that @text names. */
bool vt_requests_parse(GPtrArray *requests, const char *text, GError **error);
void vt_request_free(struct vt_request *request);

bool vt_request_allows(const struct vt_request *request, const struct vt_image *image);

/* Adds what @request names in @image to @sites, a set of struct vt_site. */
void vt_request_resolve(struct vt_request *request, struct vt_image *image, GHashTable *sites);

/* Searching all of a system library's DWARF is slow, so that waits for a sign that it is meant. */
bool vt_request_is_worth_searching(const struct vt_request *request, struct vt_image *image);

/* Plans @expression, which starts with one of the @variables at @point or with a global. */
bool vt_plan_value(struct vt_planner *planner, const struct vt_point *point,
                   const GArray *variables, const struct vt_expression *expression, GError **error);
