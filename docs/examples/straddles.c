/*
 * Lists the loads and stores that straddle two cache lines, and counts the paths and values.
 *
 *     cc straddles.c $(pkg-config --cflags --libs vtrace) -o straddles
 *     vtrace record --memory -- ./app
 *     ./straddles vtrace.data
 */
#include <stdio.h>
#include <stdlib.h>
#include <vtrace.h>

#define LINE_SIZE 64

struct site {
    const struct vtrace_place *place;
    double straddles;
    struct site *next;
};

struct results {
    struct site *sites;
    double paths;
    double operations;
    unsigned long values;
};

static void on_access(const struct vtrace_context *context, const struct vtrace_access *access)
{
    struct results *results = context->data;
    struct site *site = access->place->data;

    if (access->address % LINE_SIZE + access->size <= LINE_SIZE)
        return;
    if (!site) {
        site = malloc(sizeof(*site));
        if (!site)
            abort();
        *site = (struct site){access->place, 0, results->sites};
        access->place->data = results->sites = site;
    }
    site->straddles += context->weight;
}

static void on_path(const struct vtrace_context *context, struct vtrace_path *path)
{
    (void)path;
    ((struct results *)context->data)->paths += context->weight;
}

static void on_value(const struct vtrace_context *context, const struct vtrace_value *value)
{
    (void)value;
    ((struct results *)context->data)->values++;
}

static void on_operation(const struct vtrace_context *context, const struct vtrace_operation *step)
{
    ((struct results *)context->data)->operations += context->weight * (double)step->lanes;
}

static void on_finish(void *data, bool exact)
{
    struct results *results = data;

    printf("%.0f paths, %lu values, %.0f operations%s\n", results->paths, results->values,
           results->operations, exact ? "" : ", not exactly");
    for (struct site *site = results->sites, *next; site; site = next) {
        printf("%.0f straddles in %s at %s:%u\n", site->straddles, site->place->function,
               site->place->file ? site->place->file : site->place->module, site->place->line);
        next = site->next;
        free(site);
    }
}

int main(int argc, char **argv)
{
    struct vtrace_callbacks callbacks = {sizeof(callbacks), on_path,      on_value,
                                         on_access,         on_operation, on_finish};
    struct results results = {0};
    char *error = vtrace_read(argc > 1 ? argv[1] : "vtrace.data", &callbacks, &results);

    if (!error)
        return 0;
    fprintf(stderr, "straddles: %s\n", error);
    free(error);
    return 1;
}
