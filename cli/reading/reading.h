/*
 * What every reading command starts from: the common options, and the inputs that they name.
 *
 * Open it, add needs and profiles to each input's flow, run it, and read the flows. Several inputs
 * are one profile: their routines meet in vt_reading_function().
 */
#pragma once

#include "cli/base/options.h"
#include "cli/table/table.h"
#include "decoder/views/counts.h"
#include "decoder/views/timeline.h"

enum vt_grouping {
    VT_BY_LINE,
    VT_BY_LOOP,
    VT_BY_FUNCTION,
    VT_BY_OBJECT,
};

struct vt_reading_options {
    GPtrArray *paths;
    const char *function; /* globs, or NULL */
    const char *module;
    const char *symfs;
    bool for_page;
    size_t top; /* 0 if not given, SIZE_MAX for all */
    enum vt_ranking ranking;
    double slowest_percent; /* for `why`, or 0 */
    GPtrArray *caches;      /* for `memory`, as text */
    enum vt_grouping grouping;
    GPtrArray *metrics; /* for `metrics`: files and names */
    struct vt_flow_options flow;
};

void vt_reading_options_clear(struct vt_reading_options *options);
typedef struct vt_reading_options vt_reading_options;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vt_reading_options, vt_reading_options_clear)

/* vt_options_parse(), with the reading options after those of @usage. @options starts empty. */
char **vt_reading_parse(struct vt_reading_options *options, struct vt_usage usage, int argc,
                        char **argv, GError **error);

struct vt_input {
    const char *path;
    struct vt_model *model;
    struct vt_flow *flow;
};

struct vt_reading {
    struct vt_reading_options options;
    struct vt_input *inputs;
    size_t input_count;
    struct vt_functions *functions;
    struct vt_progress *progress;
    bool quiet; /* shows no progress */
    /* Once it has run, over all inputs. */
    bool has_run;
    struct vt_counts *counts; /* after vt_reading_count() */
    struct vt_cost cost;
    bool exact;
    bool estimated;
};

/* What @options points to must outlive the result. */
struct vt_reading *vt_reading_open(const struct vt_reading_options *options, GError **error);
void vt_reading_free(struct vt_reading *reading);
VT_DEFINE_AUTO(vt_reading, vt_reading_free)

/* Adds enum vt_need to every flow. */
void vt_reading_need(struct vt_reading *reading, unsigned needs);

/*
 * Decodes each input in turn, with progress on a terminal, unless that has been done. Fails if
 * --function or --module matches nothing that ran.
 */
bool vt_reading_run(struct vt_reading *reading, GError **error);

/* The same, and it counts each instruction and branch. */
bool vt_reading_count(struct vt_reading *reading, GError **error);

/* Before it runs: adds a `struct vt_timeline` of the selected functions to each input. */
GPtrArray *vt_reading_timelines(struct vt_reading *reading, struct vt_timeline_options options);

/* Replaces the flows with new ones, for another pass. All that the old ones gave is gone. */
void vt_reading_rewind(struct vt_reading *reading);

/* Whether --function and --module let @routine have rows. May be asked at any time. */
bool vt_reading_selects(const struct vt_reading *reading, const struct vt_routine *routine);
bool vt_reading_selects_file(const struct vt_reading *reading, const struct vt_file *file);

/* Once it has run: each selected `struct vt_merged_function`, by its own cost. */
GPtrArray *vt_reading_functions(const struct vt_reading *reading);

static inline const struct vt_merged_function *vt_reading_function(struct vt_reading *reading,
                                                                   const struct vt_routine *routine)
{
    return vt_functions_get(reading->functions, routine);
}

/* The part of @cost that --cost ranks by, and its share of all that was decoded. */
uint64_t vt_reading_rank(const struct vt_reading *reading, struct vt_cost cost);
double vt_reading_share(const struct vt_reading *reading, struct vt_cost cost);

/* Marks @table as inexact or estimated, with notes that say why. `report` does it for each view. */
void vt_reading_qualify(const struct vt_reading *reading, struct vt_table *table);

/* What a budget observed, at most in any input; or 0 if none had a budget. */
double vt_reading_overhead_percent(const struct vt_reading *reading);

/* For a view that shows times: adds the notes on what they mean. */
void vt_reading_qualify_times(const struct vt_reading *reading, struct vt_table *table);

/* That note. A timeline's clock runs on through stalls, which are in no cost. */
char *vt_reading_time_note(const struct vt_reading *reading, bool for_timeline);

/* Says the same on standard error, for output that has no place for notes. */
void vt_reading_warn(const struct vt_reading *reading);

/* Sets "instructions", "time_ns", "wait_ns" and "share". Times are null if the trace has none. */
void vt_row_set_cost(json_object *row, const struct vt_reading *reading, struct vt_cost cost);

/* The same for "self", "self_ns", "self_wait_ns" and "self_share", and the four of "total". */
void vt_row_set_self_and_total(json_object *row, const struct vt_reading *reading,
                               struct vt_cost self, struct vt_cost total);
