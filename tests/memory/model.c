/*
 * The analyses of one thread, written as plainly as their definitions, on the public library.
 *
 *   model waste FILE          FUNCTION DEAD SILENT REDUNDANT ZERO, in bytes
 *   model reuse FILE          how many accesses have each reuse distance, by power of two
 *   model ADDRESS FILE        FUNCTION READ WRITTEN for the 64 KiB there; fails if a value that is
 *                             found is not the one that was left
 */
#include <glib.h>
#include <stdio.h>
#include <vtrace.h>

struct sums {
    const char *function;
    uint64_t dead, silent, redundant, zero, read, written;
};

struct byte {
    struct sums *unread_store;
    bool loaded, known;
    uint8_t loaded_value, value;
};

struct model {
    const char *mode;
    uint64_t arena;
    GHashTable *bytes;
    GPtrArray *functions;
    GArray *lines; /* newest last */
    uint64_t distances[65];
    int mismatches;
};

static struct byte *byte_at(struct model *model, uint64_t address)
{
    if (!g_hash_table_contains(model->bytes, (void *)address))
        g_hash_table_insert(model->bytes, (void *)address, g_new0(struct byte, 1));
    return g_hash_table_lookup(model->bytes, (void *)address);
}

static struct sums *sums_of(struct model *model, struct vtrace_place *place)
{
    for (guint i = 0; !place->data && i < model->functions->len; i++)
        if (((struct sums *)model->functions->pdata[i])->function == place->function)
            place->data = model->functions->pdata[i];
    if (!place->data)
        g_ptr_array_add(model->functions, place->data = g_memdup2(&(struct sums){place->function},
                                                                  sizeof(struct sums)));
    return place->data;
}

static void find_waste(struct model *model, const struct vtrace_access *access)
{
    struct sums *sums = sums_of(model, access->place);
    bool redundant = access->reads && access->before;

    for (size_t i = 0; i < access->size; i++) {
        struct byte *byte = byte_at(model, access->address + i);

        if (redundant)
            redundant = byte->loaded && byte->loaded_value == access->before[i];
        if (access->reads && access->before)
            *byte = (struct byte){NULL, true, .loaded_value = access->before[i]};
        if (access->after && byte->unread_store)
            byte->unread_store->dead++;
        byte->unread_store = access->after ? sums : NULL;
    }
    sums->redundant += redundant ? access->size : 0;
    if (access->after && !memcmp(access->before, access->after, access->size))
        sums->silent += access->size;
    for (size_t i = access->size; access->reads && access->before && i-- && !access->before[i];)
        sums->zero++;
}

static void find_reuse(struct model *model, uint64_t line)
{
    guint at = model->lines->len;

    while (at && g_array_index(model->lines, uint64_t, at - 1) != line)
        at--;
    model->distances[!at                       ? 64
                     : at == model->lines->len ? 0
                                               : g_bit_storage(model->lines->len - at)]++;
    if (at)
        g_array_remove_index(model->lines, at - 1);
    g_array_append_val(model->lines, line);
}

static void check_values(struct model *model, const struct vtrace_access *access)
{
    struct sums *sums = sums_of(model, access->place);

    sums->read += access->reads * access->size;
    sums->written += access->writes * access->size;
    for (size_t i = 0; i < access->size; i++) {
        struct byte *byte = byte_at(model, access->address + i);

        model->mismatches += byte->known && byte->value != access->before[i];
        if (access->writes)
            *byte = (struct byte){.known = true, .value = access->after[i]};
    }
}

static void on_access(const struct vtrace_context *context, const struct vtrace_access *access)
{
    struct model *model = context->data;

    if (g_str_equal(model->mode, "waste"))
        find_waste(model, access);
    else if (g_str_equal(model->mode, "reuse"))
        find_reuse(model, access->address / 64);
    else if (access->address - model->arena < 65536)
        check_values(model, access);
}

static void on_finish(void *data, bool exact)
{
    struct model *model = data;

    model->mismatches += !exact;
    for (guint i = 0; i < model->functions->len; i++) {
        const struct sums *s = model->functions->pdata[i];

        if (model->arena)
            printf("%s %lu %lu\n", s->function, s->read, s->written);
        else
            printf("%s %lu %lu %lu %lu\n", s->function, s->dead, s->silent, s->redundant, s->zero);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(model->distances); i++)
        if (model->distances[i])
            printf("%lu\n", model->distances[i]);
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
    struct model model = {argv[1], strtoull(argv[1], NULL, 0), g_hash_table_new(NULL, NULL),
                          g_ptr_array_new(), g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    struct vtrace_callbacks callbacks = {sizeof(callbacks), .access = on_access,
                                         .finish = on_finish};
    char *error = vtrace_read(argv[2], &callbacks, &model);

    if (error || model.mismatches)
        fprintf(stderr, "%s; %d mismatches\n", error ?: "read", model.mismatches);
    return error || model.mismatches;
}
