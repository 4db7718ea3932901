#include "lib/image/functions.h"

#include "lib/image/private.h"

#define RADIX_BITS 11

static uint64_t sort_key(const struct vt_mark *mark)
{
    return mark->start << 2 | mark->kind;
}

/* A radix sort: the target waits for this, and a compiler has a hundred thousand marks. */
static void sort_marks(GArray *marks, uint64_t file_size)
{
    g_autofree struct vt_mark *spare = g_new(struct vt_mark, marks->len);
    struct vt_mark *from = (struct vt_mark *)marks->data;
    struct vt_mark *to = spare;

    for (unsigned shift = 0; file_size << 2 >> shift; shift += RADIX_BITS) {
        guint places[(1 << RADIX_BITS) + 1] = {0};
        const uint64_t mask = (1 << RADIX_BITS) - 1;
        struct vt_mark *sorted = to;

        for (guint i = 0; i < marks->len; i++)
            places[(sort_key(&from[i]) >> shift & mask) + 1]++;
        for (guint i = 0; i < mask; i++)
            places[i + 1] += places[i];
        for (guint i = 0; i < marks->len; i++)
            to[places[sort_key(&from[i]) >> shift & mask]++] = from[i];
        to = from;
        from = sorted;
    }
    if (from == spare && marks->len)
        memcpy(marks->data, spare, marks->len * sizeof(*spare));
}

/* The index of the first part that starts after @file_offset. */
static size_t part_after(const struct vt_function_table *table, uint64_t file_offset)
{
    size_t low = 0;

    for (size_t high = table->part_count; low < high;) {
        size_t middle = (low + high) / 2;

        if (table->parts[middle].start <= file_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t segment_end(struct vt_image *image, uint64_t file_offset)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(image, &count);

    for (size_t i = 0; i < count; i++) {
        if (file_offset - segments[i].file_offset < segments[i].size)
            return segments[i].file_offset + segments[i].size;
    }
    return file_offset;
}

/* Makes a part of each mark that starts one. Returns, for each part, the index of that mark. */
static guint *lay_out_parts(struct vt_image *image, struct vt_function_table *table)
{
    guint *part_marks = g_new(guint, table->marks->len);
    struct vt_function_part *last = NULL;
    uint64_t covered = 0; /* up to here, marks with sizes claim the code */

    table->parts = g_new(struct vt_function_part, table->marks->len);
    for (guint i = 0; i < table->marks->len; i++) {
        const struct vt_mark *mark = &g_array_index(table->marks, struct vt_mark, i);
        uint64_t end = mark->start + mark->size;

        if (last &&
            (mark->start == last->start || (mark->start < covered && mark->kind >= VT_MARK_FDE)))
            continue;
        if (last)
            last->end = MIN(last->end, mark->start);
        if (mark->size)
            covered = MAX(covered, end);
        part_marks[table->part_count] = i;
        last = &table->parts[table->part_count++];
        last->start = mark->start;
        last->end = MIN(mark->size ? covered : UINT64_MAX, segment_end(image, mark->start));
        last->function = NULL;
    }
    return part_marks;
}

/* The index of the part that starts the function of part @index. */
static size_t owning_part(const struct vt_function_table *table, const guint *part_marks,
                          size_t index)
{
    const struct vt_mark *marks = (const struct vt_mark *)table->marks->data;
    uint64_t owner = marks[part_marks[index]].owner;
    size_t after = owner ? part_after(table, owner) : 0;

    if (!after || table->parts[after - 1].start != owner || marks[part_marks[after - 1]].owner)
        return index;
    return after - 1;
}

static void add_function(struct vt_function_table *table, struct vt_function_part *body,
                         guint first_mark)
{
    const struct vt_mark *marks = (const struct vt_mark *)table->marks->data;
    struct vt_function *function = &table->functions[table->count];

    *function = (struct vt_function){
        .index = table->count,
        .stub = marks[first_mark].kind == VT_MARK_STUB,
        .local = true,
        .entry = body->start,
    };
    for (guint i = first_mark; i < table->marks->len && marks[i].start == body->start; i++) {
        function->named |= marks[i].name != NULL;
        function->local &= !marks[i].name || marks[i].local;
        function->resolver |= marks[i].resolver;
    }
    table->details[table->count++].first_mark = first_mark;
    body->function = function;
}

static void group_parts(struct vt_function_table *table)
{
    uint32_t next = 0;

    for (size_t i = 0; i < table->count; i++) {
        struct vt_function_details *details = &table->details[i];

        details->first_part = next;
        next += details->part_count;
        details->part_count = 1;
    }
    table->grouped_parts = g_new(struct vt_function_part, table->part_count);
    for (size_t i = 0; i < table->part_count; i++) {
        const struct vt_function_part *part = &table->parts[i];
        struct vt_function_details *details = &table->details[part->function->index];
        uint32_t place = part->start == part->function->entry ? 0 : details->part_count++;

        table->grouped_parts[details->first_part + place] = *part;
    }
}

static void *build_table(struct vt_image *image)
{
    struct vt_function_table *table = g_new0(struct vt_function_table, 1);

    table->marks = vt_image_marks(image);
    sort_marks(table->marks, image->contents.size);

    g_autofree guint *part_marks = lay_out_parts(image, table);

    table->functions = g_new(struct vt_function, table->part_count);
    table->details = g_new0(struct vt_function_details, table->part_count);
    for (size_t i = 0; i < table->part_count; i++) {
        if (owning_part(table, part_marks, i) == i)
            add_function(table, &table->parts[i], part_marks[i]);
    }
    for (size_t i = 0; i < table->part_count; i++) {
        table->parts[i].function = table->parts[owning_part(table, part_marks, i)].function;
        table->details[table->parts[i].function->index].part_count++;
    }
    group_parts(table);
    return table;
}

struct vt_function_table *vt_image_function_table(struct vt_image *image)
{
    return vt_image_once(image, &image->functions, build_table);
}

void vt_function_table_free(struct vt_function_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        g_free(table->details[i].symbol);
        g_free(table->details[i].name);
    }
    g_array_unref(table->marks);
    g_free(table->functions);
    g_free(table->details);
    g_free(table->parts);
    g_free(table->grouped_parts);
    g_free(table);
}

struct vt_function_part vt_image_function_at(struct vt_image *image, uint64_t file_offset)
{
    const struct vt_function_table *table = vt_image_function_table(image);
    size_t after = part_after(table, file_offset);

    if (after && file_offset < table->parts[after - 1].end)
        return table->parts[after - 1];
    return (struct vt_function_part){
        .start = after ? table->parts[after - 1].end : 0,
        .end = after < table->part_count ? table->parts[after].start : UINT64_MAX,
    };
}

const struct vt_function *vt_image_functions(struct vt_image *image, size_t *count)
{
    const struct vt_function_table *table = vt_image_function_table(image);

    *count = table->count;
    return table->functions;
}

const struct vt_function_part *
vt_image_function_parts(struct vt_image *image, const struct vt_function *function, size_t *count)
{
    const struct vt_function_table *table = vt_image_function_table(image);

    *count = table->details[function->index].part_count;
    return &table->grouped_parts[table->details[function->index].first_part];
}
