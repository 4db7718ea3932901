/*
 * Cuts random holes out of a full trace, and measures how well the decoder gets over them.
 *
 * It rewrites the start of a recording of one thread as hardware trace in which the processor
 * overflows, and decodes that with and without recovery. The time that a hole takes is off by up to
 * a quarter, since code does not run at one speed. It prints three shares: of the traced
 * instructions whose stack is right; and of the lost edges between blocks that are recovered, by
 * default and on request, out of those lost or those filled in, whichever are more.
 *
 * Usage: holes RECORDING LOST-PERCENT MEAN-HOLE-BLOCKS BLOCKS
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "decoder/flow/profile.h"
#include "tests/decoder/packets.h"

#define PIECE_BYTES 200000

struct visit {
    uint64_t address;
    uint64_t stack; /* a hash of its routines */
    const struct vt_block *block;
    uint64_t next_address;
    unsigned hole; /* the number of the hole that it lies in or follows */
    bool lost;
};

struct listener {
    struct vt_profile profile;
    struct vt_flow *flow;
    GArray *visits;
    unsigned cuts;
    size_t most;
};

/* No return tells of the frames that tail calls leave, or of the depth of plain recursion. */
static uint64_t hash_stack(const struct vt_context *context)
{
    uint64_t hash = 0;

    for (bool seen = true; context->parent; context = context->parent) {
        if (seen && context->routine != context->parent->routine)
            hash = hash * 0x100000001b3 + context->routine->entry + context->routine->file->id;
        seen = context->link != VT_LINK_TAIL;
    }
    return hash;
}

static void on_run(struct vt_profile *profile, struct vt_strand *strand, const struct vt_run *run)
{
    struct listener *listener = (struct listener *)profile;
    struct visit visit = {run->address,   hash_stack(strand->context),
                          run->block,     run->next_address,
                          listener->cuts, strand->quality == VT_QUALITY_INFERRED};

    if (!run->first)
        g_array_append_val(listener->visits, visit);
    if (listener->visits->len == listener->most)
        vt_flow_stop(listener->flow);
}

static void on_cut(struct vt_profile *profile, G_GNUC_UNUSED struct vt_strand *strand,
                   const struct vt_gap *gap)
{
    ((struct listener *)profile)->cuts += gap != NULL;
}

static struct vt_model *open_model(int fd)
{
    GError *error = NULL;
    struct vt_reader *reader = vt_reader_new(fd, "the recording", &error);

    if (!reader)
        errx(1, "%s", error->message);
    return vt_model_new(reader, NULL);
}

static GArray *follow(const struct vt_model *model, bool recover, size_t most)
{
    struct listener listener = {{.run = on_run, .cut = on_cut},
                                vt_flow_new(model, &(struct vt_flow_options){.recover = recover}),
                                g_array_new(FALSE, FALSE, sizeof(struct visit)),
                                0,
                                most};

    vt_flow_add(listener.flow, &listener.profile);
    vt_flow_run(listener.flow, NULL);
    return listener.visits;
}

/* A hole starts after a decision. The first tenth has none, since a hole in start-up hides main's
 * caller for good. */
static void choose_holes(GArray *visits, double lost_share, unsigned mean_blocks)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct visit *list = (struct visit *)visits->data;
    unsigned hole = 0;
    unsigned left = 0;

    for (guint i = visits->len / 10; i < visits->len; i++) {
        bool may_start = !list[i - 1].lost && list[i - 1].block->kind == VT_INSN_BRANCH &&
                         i + 2 * mean_blocks < visits->len;

        if (!left && may_start &&
            g_rand_double(random) < 1.5 * lost_share / (1 - lost_share) / mean_blocks) {
            left = g_rand_int_range(random, 1, 2 * mean_blocks);
            hole++;
        }
        list[i].hole = hole;
        list[i].lost = left;
        left -= left > 0;
    }
}

static void put_visit(struct vt_test_packets *packets, const struct visit *visit)
{
    switch (visit->block->kind) {
    case VT_INSN_BRANCH:
        vt_put_bit(packets, visit->next_address != visit->address + visit->block->size);
        break;
    case VT_INSN_SYSCALL:
        vt_put_ip(packets, ppt_tip_pgd, 0);
        vt_put_ip(packets, ppt_tip_pge, visit[1].address);
        break;
    case VT_INSN_INDIRECT_CALL:
    case VT_INSN_INDIRECT_JUMP:
    case VT_INSN_RETURN:
        vt_put_ip(packets, ppt_tip, visit->next_address);
        break;
    default:
        break;
    }
}

static void put_trace(struct vt_writer *writer, const struct vt_stream *stream,
                      const GArray *visits, uint64_t time_ns)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    const struct visit *list = (const struct visit *)visits->data;
    struct vt_chunk_header header = {VT_CHUNK_TRACE, stream->record.id, .start_ns = time_ns};
    struct vt_test_packets *packets = vt_test_packets_new();
    uint64_t lost = 0;

    vt_put_sync(packets, time_ns, list[0].address);
    for (const struct visit *visit = list; visit + 1 < list + visits->len; visit++) {
        if (visit->lost) {
            lost += visit->block->instructions;
            continue;
        }
        if (lost) {
            vt_put(packets, (struct pt_packet){ppt_ovf});
            vt_put_time(packets,
                        time_ns += (uint64_t)(lost * g_rand_double_range(random, 0.75, 1.25)));
            vt_put_ip(packets, ppt_fup, visit->address);
            lost = 0;
        }
        put_visit(packets, visit);
        time_ns += visit->block->instructions;
        if (visit[1].lost)
            vt_put_time(packets, time_ns);
        if (vt_test_packets_size(packets) > PIECE_BYTES && visit->block->kind == VT_INSN_BRANCH &&
            !visit[1].lost) {
            header.end_ns = time_ns;
            vt_test_packets_write(packets, writer, header);
            header.position++;
            header.start_ns = time_ns;
            vt_put_sync(packets, time_ns, visit[1].address);
        }
    }
    header.end_ns = time_ns;
    vt_test_packets_write(packets, writer, header);
}

static struct vt_model *rewrite(const struct vt_model *model, const GArray *visits)
{
    int fd = memfd_create("holes", 0);
    struct vt_writer *writer = vt_writer_new(dup(fd), 0, NULL, NULL);
    const struct vt_stream *stream = model->streams->pdata[0];
    struct vt_stream_record hardware = {stream->record.id, VT_SOURCE_INTEL_PT, VT_ARCH_X86_64,
                                        stream->record.tid, .time_mult = 1};
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(model->reader, &count);

    vt_writer_record(writer, VT_RECORD_STREAM, &hardware, sizeof(hardware), NULL, 0);
    for (const struct vt_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        g_autofree void *bytes = g_malloc(chunk->header.size);

        if (chunk->header.kind <= VT_CHUNK_DEBUG &&
            vt_reader_load(model->reader, chunk, bytes, NULL))
            vt_writer_chunk(writer, chunk->header, bytes, chunk->header.size);
    }
    put_trace(writer, stream, visits, model->end.time_ns);
    vt_writer_close(writer, NULL);
    return open_model(fd);
}

static double right_stacks(const GArray *truth, const GArray *decoded)
{
    const struct visit *found = (const struct visit *)decoded->data;
    const struct visit *end = found + decoded->len;
    double right = 0;
    double all = 0;

    for (guint i = 0; i < truth->len; i++) {
        const struct visit *real = &g_array_index(truth, struct visit, i);

        while (found < end && found->lost)
            found++;
        if (real->lost || found == end)
            continue;
        /* Direct transfers just before a hole leave no packet, and go with it. */
        if (found->hole != real->hole)
            continue;
        if (found->address != real->address)
            errx(1, "block %u is at %lx, not %lx", i, found->address, real->address);
        all += real->block->instructions;
        right += found++->stack == real->stack ? real->block->instructions : 0;
    }
    return right / all;
}

static GHashTable *count_lost_edges(const GArray *visits, double *total)
{
    GHashTable *counts = g_hash_table_new(NULL, NULL);

    *total = 0;
    for (guint i = 0; i < visits->len; i++) {
        const struct visit *visit = &g_array_index(visits, struct visit, i);
        void *key = GSIZE_TO_POINTER(
            (visit->address * 0x100000001b3 + visit->next_address) * 0x100000001b3 + visit->hole);

        if (visit->lost) {
            g_hash_table_insert(counts, key, (char *)g_hash_table_lookup(counts, key) + 1);
            ++*total;
        }
    }
    return counts;
}

static double right_edges(const GArray *truth, const GArray *decoded)
{
    double lost, filled, right = 0;
    g_autoptr(GHashTable) real = count_lost_edges(truth, &lost);
    g_autoptr(GHashTable) found = count_lost_edges(decoded, &filled);
    GHashTableIter iterator;

    g_hash_table_iter_init(&iterator, real);
    for (void *key, *count; g_hash_table_iter_next(&iterator, &key, &count);)
        right += MIN(GPOINTER_TO_SIZE(count), GPOINTER_TO_SIZE(g_hash_table_lookup(found, key)));
    return right / MAX(lost, filled);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: holes RECORDING LOST-PERCENT MEAN-HOLE-BLOCKS BLOCKS");

    struct vt_model *whole = open_model(open(argv[1], O_RDONLY));
    GArray *truth = follow(whole, false, atol(argv[4]));

    choose_holes(truth, atof(argv[2]) / 100, atoi(argv[3]));

    struct vt_model *holed = rewrite(whole, truth);
    GArray *plain = follow(holed, false, 0);

    printf("%.4f %.4f %.4f\n", right_stacks(truth, plain), right_edges(truth, plain),
           right_edges(truth, follow(holed, true, 0)));
    return 0;
}
