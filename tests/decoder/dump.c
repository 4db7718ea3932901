/* Prints everything that a flow finds in a recording, in a fixed order, for tests to compare. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "decoder/flow/profile.h"

struct settings {
    int jobs;
    gboolean reference, recover, contexts, edges, paths, loops, list, frames, untimed;
    char *under, *call;
    gint64 from_ns, until_ns;
};

static void print_cost(const struct settings *settings, struct vt_cost cost)
{
    printf(" %" PRIu64, cost.instructions);
    if (!settings->untimed)
        printf(" ns=%" PRIu64 " wait=%" PRIu64, cost.ns, cost.wait_ns);
}

static void print_stack(const struct vt_context *context)
{
    if (context->depth > 1) {
        print_stack(context->parent);
        putchar(';');
    }
    fputs(vt_routine_name(context->routine), stdout);
}

static void print_contexts(const struct settings *settings, const struct vt_context *parent)
{
    for (const struct vt_context *child = parent->first_child; child; child = child->next_sibling) {
        printf("context ");
        print_stack(child);
        printf(" calls=%" PRIu64, child->calls);
        print_cost(settings, child->self);
        putchar('\n');
        print_contexts(settings, child);
    }
}

static void print_path(const struct vt_path *path)
{
    static const char *const starts[] = {"entry", "header", "middle"};
    static const char *const ends[] = {"return", "back", "cut"};

    printf("path %s %s-%s count=%" PRIu64 " instructions=%" PRIu32, vt_routine_name(path->routine),
           starts[path->start], ends[path->end], path->count, path->instructions);
    for (uint32_t i = 0; i < path->range_count; i++)
        printf(" %" PRIx64 "-%" PRIx64, path->ranges[i].start, path->ranges[i].end);
    putchar('\n');
}

static void print_loop(const struct vt_loop *loop)
{
    printf("loop %s depth=%u entries=%" PRIu64 " iterations=%" PRIu64 " trips=%" PRIu64 "-%" PRIu64
           " instructions=%" PRIu64 "\n",
           vt_routine_name(loop->routine), loop->depth, loop->entries, loop->iterations,
           loop->min_trips, loop->max_trips, loop->self.instructions);
}

static void print_results(const struct settings *settings, const struct vt_flow *flow)
{
    printf("instructions %" PRIu64 " exact=%d inferred=%" PRIu64 " guesses=%" PRIu64 "\n",
           flow->cost.instructions, flow->exact, flow->inferred_instructions,
           flow->inferred_frames);
    for (guint i = 0; i < flow->gaps->len; i++)
        printf("gap %s\n", g_array_index(flow->gaps, struct vt_gap, i).cause);
    for (guint i = 0; i < flow->threads->len; i++) {
        const struct vt_thread_cost *thread =
            &g_array_index(flow->threads, struct vt_thread_cost, i);

        printf("thread %" PRIu32, thread->tid);
        print_cost(settings, thread->cost);
        putchar('\n');
    }
    for (guint i = 0; i < flow->routines->len; i++) {
        const struct vt_routine *routine = flow->routines->pdata[i];

        printf("routine %s calls=%" PRIu64, vt_routine_name(routine), routine->calls);
        print_cost(settings, routine->self);
        print_cost(settings, routine->total);
        putchar('\n');
    }
    if (settings->contexts)
        print_contexts(settings, flow->root);
    for (guint i = 0; settings->edges && i < flow->edges->len; i++) {
        const struct vt_edge *edge = &g_array_index(flow->edges, struct vt_edge, i);

        printf("edge %" PRIx64 " %" PRIx64, edge->from->offset, edge->to ? edge->to->offset : 0);
        print_cost(settings, (struct vt_cost){edge->count * edge->from->instructions, edge->ns,
                                              edge->wait_ns});
        putchar('\n');
    }
    for (guint i = 0; settings->paths && i < flow->paths->len; i++)
        print_path(flow->paths->pdata[i]);
    for (guint i = 0; i < flow->loops->len; i++)
        print_loop(flow->loops->pdata[i]);
}

static void list_run(G_GNUC_UNUSED struct vt_profile *profile, struct vt_strand *strand,
                     const struct vt_run *run)
{
    uint64_t address = run->address;

    for (unsigned i = 0; i < run->first + run->count; address += run->block->sizes[i++])
        if (i >= run->first)
            printf("%" PRIx64 " %" PRIu32 "%s\n", address, strand->tid,
                   strand->quality == VT_QUALITY_INFERRED ? " inferred" : "");
}

static bool watch_all(G_GNUC_UNUSED struct vt_profile *profile,
                      G_GNUC_UNUSED const struct vt_routine *routine)
{
    return true;
}

static void list_leave(G_GNUC_UNUSED struct vt_profile *profile, struct vt_strand *strand,
                       enum vt_leave how)
{
    static const char *const hows[] = {"return", "unwound", "suspended", "cut"};
    g_autofree char *id = vt_call_id_format(strand->frame->id);

    printf("%s %s %" PRIu64 " ", hows[how], id,
           strand->cost.instructions - strand->frame->start.instructions);
    print_stack(strand->context);
    putchar('\n');
}

static bool dump(const struct settings *settings, const char *path, GError **error)
{
    struct vt_profile listing = {.run = list_run};
    struct vt_profile frames = {.watch = watch_all, .leave = list_leave};
    struct vt_flow_options options = {
        .needs = (settings->contexts ? VT_NEED_CONTEXTS : 0) |
                 (settings->edges ? VT_NEED_EDGES : 0) | (settings->paths ? VT_NEED_PATHS : 0) |
                 (settings->loops ? VT_NEED_LOOPS : 0),
        .jobs = settings->jobs,
        .reference = settings->reference,
        .recover = settings->recover,
        .from_ns = settings->from_ns,
        .until_ns = settings->until_ns,
        .under = settings->under,
    };
    struct vt_reader *reader = vt_reader_new(open(path, O_RDONLY), path, error);
    g_autoptr(vt_model) model = reader ? vt_model_new(reader, error) : NULL;

    if (!model || (settings->call && !vt_call_id_parse(settings->call, &options.call, error)))
        return false;

    g_autoptr(vt_flow) flow = vt_flow_new(model, &options);

    if (settings->list)
        vt_flow_add(flow, &listing);
    if (settings->frames)
        vt_flow_add(flow, &frames);
    if (!vt_flow_run(flow, error))
        return false;
    if (!settings->list && !settings->frames)
        print_results(settings, flow);
    return true;
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    const GOptionEntry entries[] = {
        {"jobs", 'j', 0, G_OPTION_ARG_INT, &settings.jobs},
        {"reference", 'r', 0, G_OPTION_ARG_NONE, &settings.reference},
        {"recover", 0, 0, G_OPTION_ARG_NONE, &settings.recover},
        {"contexts", 'c', 0, G_OPTION_ARG_NONE, &settings.contexts},
        {"edges", 'e', 0, G_OPTION_ARG_NONE, &settings.edges},
        {"paths", 'p', 0, G_OPTION_ARG_NONE, &settings.paths},
        {"loops", 'l', 0, G_OPTION_ARG_NONE, &settings.loops},
        {"untimed", 'u', 0, G_OPTION_ARG_NONE, &settings.untimed},
        {"list", 0, 0, G_OPTION_ARG_NONE, &settings.list},
        {"frames", 0, 0, G_OPTION_ARG_NONE, &settings.frames},
        {"under", 0, 0, G_OPTION_ARG_STRING, &settings.under},
        {"call", 0, 0, G_OPTION_ARG_STRING, &settings.call},
        {"from", 0, 0, G_OPTION_ARG_INT64, &settings.from_ns},
        {"until", 0, 0, G_OPTION_ARG_INT64, &settings.until_ns},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("RECORDING");
    g_autoptr(GError) error = NULL;

    g_option_context_add_main_entries(context, entries, NULL);
    if (g_option_context_parse(context, &argc, &argv, &error) && argc == 2 &&
        dump(&settings, argv[1], &error))
        return 0;
    fprintf(stderr, "dump: %s\n", error ? error->message : "name one recording");
    return 1;
}
