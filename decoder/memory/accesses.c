#include "decoder/memory/accesses.h"

#include "decoder/flow/atlas.h"

/* A string instruction that claims more than this is taken for damage. */
#define MAX_REPEATED_BYTES (1ULL << 32)
#define SLACK 8

/* An instruction of a block that has operands. */
struct item {
    struct vt_data_insn *insn;
    uint16_t index;
    uint16_t start; /* from the block's address */
    uint16_t end;
    uint8_t words;
    bool plain; /* no access of its is masked or repeated */
};

struct items {
    size_t count;
    struct item list[];
};

struct vt_unpacker {
    const uint8_t *codes, *codes_end;
    const uint8_t *bytes, *bytes_end;
    bool lost; /* the rest of the piece cannot be read */
    double weight;

    struct vt_arena arena;
    struct vt_dict insns;   /* by routine and offset */
    struct vt_dict blocks;  /* to their struct items */
    struct vt_dict weights; /* by piece */
    struct vt_dict whole;   /* the pieces that were read to their end */

    uint64_t slots[VT_SLOTS];
    uint64_t record[VT_MAX_RECORD_WORDS + 1];
    uint8_t source[VT_STRING_MAX_SIZE + SLACK];
    uint8_t destination[VT_STRING_MAX_SIZE + SLACK];
};

static struct vt_data_insn *insn_at(struct vt_accesses *accesses, const struct vt_block *block,
                                    uint64_t offset, size_t size)
{
    struct vt_unpacker *unpacker = accesses->unpacker;
    struct vt_data_insn *insn = vt_dict_get(&unpacker->insns, block->routine, offset);
    const uint8_t *bytes = insn ? NULL : vt_file_code(block->file, offset, &size);
    struct vt_operands operands;

    if (!bytes || !vt_operands_of(bytes, size, &operands))
        return insn;
    insn = vt_arena_alloc(&unpacker->arena, MAX(accesses->insn_size, sizeof(*insn)));
    g_ptr_array_add(accesses->insns, insn);
    *insn =
        (struct vt_data_insn){block->routine, block->file, offset, accesses->insns->len, operands};
    /* Generated code has a new file for each version, at the same offsets. */
    return block->file->image ? vt_dict_put(&unpacker->insns, block->routine, offset, insn) : insn;
}

static const struct items *learn_block(struct vt_accesses *accesses, const struct vt_block *block)
{
    struct vt_unpacker *unpacker = accesses->unpacker;
    struct item list[VT_BLOCK_MAX_INSTRUCTIONS];
    size_t count = 0;

    for (unsigned i = 0, start = 0; i < block->instructions; start += block->sizes[i++]) {
        struct vt_data_insn *insn =
            insn_at(accesses, block, block->offset + start, block->sizes[i]);

        if (insn)
            list[count++] = (struct item){insn,
                                          i,
                                          start,
                                          start + block->sizes[i],
                                          insn->operands.size / 8,
                                          insn->operands.memory[0].form == VT_FORM_PLAIN};
    }

    struct items *items = vt_arena_alloc(&unpacker->arena, sizeof(*items) + count * sizeof(*list));

    items->count = count;
    memcpy(items->list, list, count * sizeof(*list));
    return vt_dict_put(&unpacker->blocks, block, 0, items);
}

static inline bool unpack(struct vt_unpacker *unpacker, uint64_t address, unsigned words, void *out)
{
    uint64_t *slots = unpacker->slots + vt_first_slot(vt_operands_key(address));
    const uint8_t *codes = unpacker->codes, *bytes = unpacker->bytes;

    /* A chunk is followed by enough padding for one record to overshoot. */
    if (G_UNLIKELY(codes + words > unpacker->codes_end || bytes > unpacker->bytes_end)) {
        unpacker->lost = true;
        return false;
    }
    for (unsigned i = 0; i < words; i++) {
        uint64_t word = slots[i] += vt_unpack_difference(codes[i], bytes);

        bytes += vt_code_size(codes[i]);
        memcpy((uint8_t *)out + sizeof(word) * i, &word, sizeof(word));
    }
    unpacker->codes = codes + words;
    unpacker->bytes = bytes;
    return true;
}

static bool unpack_bytes(struct vt_unpacker *unpacker, uint64_t address, uint64_t size,
                         uint8_t *out)
{
    for (uint64_t done = 0; done < size; done += VT_STRING_STEP)
        if (!unpack(unpacker, address, (MIN(size - done, VT_STRING_STEP) + 7) / 8, out + done))
            return false;
    return true;
}

/* Returns how many bytes of a string instruction's operands are known. */
static uint64_t unpack_preface(struct vt_unpacker *unpacker, const struct vt_operands *operands,
                               uint64_t address)
{
    uint64_t size = 0;

    unpack(unpacker, address, 1, &size);
    unpacker->lost |= size > VT_STRING_MAX_SIZE;
    return !unpacker->lost &&
                   (operands->fill.size ||
                    unpack_bytes(unpacker, address, size, unpacker->source)) &&
                   unpack_bytes(unpacker, address, size, unpacker->destination)
               ? size
               : 0;
}

static inline uint64_t word_at(const uint8_t *record, struct vt_slice_of_record slice)
{
    return vt_access_number(record + slice.at, sizeof(uint64_t));
}

static inline const uint8_t *bytes_at(const uint8_t *record, struct vt_slice_of_record slice)
{
    return slice.size ? record + slice.at : NULL;
}

static inline struct vt_access access_of(struct vt_data_insn *insn,
                                         const struct vt_memory_operand *memory,
                                         const uint8_t *record, uint64_t next)
{
    uint64_t address =
        memory->address.size ? word_at(record, memory->address) : next + memory->displacement;

    if (G_UNLIKELY(memory->segment.size))
        address += word_at(record, memory->segment);
    return (struct vt_access){insn,
                              address,
                              memory->size,
                              memory->flags,
                              memory->element,
                              memory->before.size,
                              bytes_at(record, memory->before),
                              bytes_at(record, memory->after)};
}

/* Neighbouring elements are one access. */
static void tell_lanes(struct vt_accesses *accesses, const struct vt_access *whole,
                       const uint8_t *record)
{
    struct vt_lanes lanes = whole->insn->operands.lanes;
    uint64_t selected = vt_lanes_selected(lanes, record);
    uint64_t segment = whole->address - word_at(record, whole->insn->operands.memory->address);

    for (unsigned lane = 0, count; lane < lanes.count; lane += MAX(count, 1)) {
        struct vt_access part = *whole;

        count = selected >> lane & 1;
        while (count && !lanes.index_size && lane + count < lanes.count &&
               selected >> (lane + count) & 1)
            count++;
        if (!count)
            continue;
        part.address = segment + vt_lane_address(lanes, record, lane);
        part.size = count * lanes.element;
        part.before = whole->before ? whole->before + lane * lanes.element : NULL;
        part.after = whole->after ? whole->after + lane * lanes.element : NULL;
        accesses->access(accesses, &part);
    }
}

/* In steps that end where the first operand crosses a multiple of their size. */
static void tell_repeated(struct vt_accesses *accesses, struct vt_data_insn *insn,
                          const uint8_t *record, uint64_t known)
{
    struct vt_unpacker *unpacker = accesses->unpacker;
    const struct vt_operands *operands = &insn->operands;
    const struct vt_memory_operand *first = operands->memory;
    int64_t moved = (int64_t)(word_at(record, first->after) - word_at(record, first->address));
    uint64_t size = moved < 0 ? -(uint64_t)moved : (uint64_t)moved;
    uint64_t back = moved < 0 ? size - first->size : 0;
    uint8_t fill[VT_ACCESS_MAX_SIZE + 2 * SLACK];

    unpacker->lost |= size > MAX_REPEATED_BYTES;
    for (size_t i = 0; operands->fill.size && i < sizeof(fill); i++)
        fill[i] = record[operands->fill.at + i % first->size];
    for (uint64_t done = 0, step; done < size && !unpacker->lost; done += step) {
        step = VT_ACCESS_MAX_SIZE -
               (word_at(record, first->address) - back + done) % VT_ACCESS_MAX_SIZE;
        step = MIN(step, size - done);
        for (unsigned i = operands->memory_count; i--;) {
            struct vt_access part = access_of(insn, &operands->memory[i], record, 0);
            bool writes = part.flags & VT_ACCESS_WRITES;
            const uint8_t *source = unpacker->source + done;

            part.address += done - back;
            part.size = step;
            part.element = 1;
            part.exact = true;
            part.before = known != size ? NULL : writes ? unpacker->destination + done : source;
            part.after = known != size || !writes ? NULL
                         : operands->fill.size    ? fill + done % first->size
                                                  : source;
            accesses->access(accesses, &part);
        }
    }
}

static G_GNUC_NO_INLINE void take_rare(struct vt_accesses *accesses, const struct item *item,
                                       uint64_t address)
{
    struct vt_unpacker *unpacker = accesses->unpacker;
    const struct vt_operands *operands = &item->insn->operands;
    const uint8_t *record = (const uint8_t *)unpacker->record;
    uint64_t known = operands->has_preface ? unpack_preface(unpacker, operands, address) : 0;

    if (unpacker->lost || !unpack(unpacker, address, item->words, unpacker->record))
        return;
    if (operands->memory->form == VT_FORM_REPEATED) {
        tell_repeated(accesses, item->insn, record, known);
    } else {
        struct vt_access whole = access_of(item->insn, operands->memory, record, 0);

        tell_lanes(accesses, &whole, record);
    }
}

static inline void take(struct vt_accesses *accesses, const struct item *item, uint64_t base)
{
    struct vt_unpacker *unpacker = accesses->unpacker;
    struct vt_data_insn *insn = item->insn;
    const uint8_t *record = (const uint8_t *)unpacker->record;

    if (G_UNLIKELY(!item->plain)) {
        take_rare(accesses, item, base + item->start);
        return;
    }
    if (!unpack(unpacker, base + item->start, item->words, unpacker->record))
        return;
    if (G_UNLIKELY(insn->operands.orders) && accesses->publish)
        accesses->publish(accesses);
    /* A store is listed first, and happens last. */
    for (unsigned i = insn->operands.memory_count; i--;) {
        unsigned which = insn->operands.memory[0].flags & VT_ACCESS_WRITES
                             ? i
                             : insn->operands.memory_count - 1 - i;
        struct vt_access access =
            access_of(insn, &insn->operands.memory[which], record, base + item->end);

        if (access.flags & VT_ACCESS_STACK)
            accesses->stack_address = access.address;
        accesses->access(accesses, &access);
    }
    if (insn->operands.arithmetic && accesses->arithmetic)
        accesses->arithmetic(accesses, insn, record);
}

static void on_run(struct vt_profile *profile, G_GNUC_UNUSED struct vt_strand *strand,
                   const struct vt_run *run)
{
    struct vt_accesses *accesses = (struct vt_accesses *)profile;
    struct vt_unpacker *unpacker = accesses->unpacker;
    const struct items *items =
        vt_dict_get(&unpacker->blocks, run->block, 0) ?: learn_block(accesses, run->block);

    accesses->weight = run->hidden ? 0 : unpacker->weight;
    accesses->window_instructions += run->hidden ? 0 : run->count;
    for (const struct item *item = items->list; item < items->list + items->count; item++)
        if (item->index - run->first < run->count && !unpacker->lost)
            take(accesses, item, run->address);
    /* Its event may be left out too. */
    if (run->hidden && run->block->kind == VT_INSN_SYSCALL && accesses->publish)
        accesses->publish(accesses);
}

/* A window stands for itself and the trace that follows it. The first also has what precedes it. */
static void weigh_windows(struct vt_unpacker *unpacker, const struct vt_stream *stream)
{
    const struct vt_piece *pieces = (const struct vt_piece *)stream->pieces->data;

    for (guint start = 0, end = 0; start < stream->pieces->len; start = end) {
        double inside = 0, all = 0;

        for (; end < stream->pieces->len; end++) {
            if (inside > 0 && pieces[end].operands && !pieces[end - 1].operands)
                break;
            double weight = pieces[end].span ? pieces[end].span->record.weight : 1;

            all += weight * (double)pieces[end].trace->header.count;
            inside += pieces[end].operands ? (double)pieces[end].trace->header.count : 0;
        }

        double weight = inside > 0 ? all / inside : 1;
        double *shared = vt_arena_copy(&unpacker->arena, &weight, sizeof(weight));

        for (guint i = start; i < end; i++)
            if (pieces[i].operands)
                vt_dict_put(&unpacker->weights, &pieces[i], 0, shared);
    }
}

static void end_piece(struct vt_accesses *accesses)
{
    struct vt_unpacker *unpacker = accesses->unpacker;
    const struct vt_piece *piece = g_steal_pointer(&accesses->piece);

    if (piece && !unpacker->lost && unpacker->codes == unpacker->codes_end)
        vt_dict_put(&unpacker->whole, piece, 0, piece);
    else if (piece && unpacker->lost)
        accesses->damaged++;
}

static void on_piece(struct vt_profile *profile, struct vt_strand *strand,
                     const struct vt_piece *piece, struct vt_cursor operands)
{
    struct vt_accesses *accesses = (struct vt_accesses *)profile;
    struct vt_unpacker *unpacker = accesses->unpacker;
    struct vt_operands_header header;

    end_piece(accesses);
    accesses->strand = strand;
    if (!vt_cursor_read(&operands, &header, sizeof(header)))
        return;
    if (!vt_dict_get(&unpacker->weights, piece, 0))
        weigh_windows(unpacker, piece->stream);
    unpacker->weight = *(const double *)vt_dict_get(&unpacker->weights, piece, 0);
    accesses->estimated |= unpacker->weight != 1;
    accesses->piece = piece;
    unpacker->codes = vt_cursor_take(&operands, header.words);
    unpacker->codes_end = unpacker->bytes = operands.at;
    unpacker->bytes_end = operands.end;
    unpacker->lost = operands.overrun;
    memset(unpacker->slots, 0, sizeof(unpacker->slots));
    if (accesses->turn)
        accesses->turn(accesses, header.continues && !piece->starts_span && !piece->follows_hole &&
                                     vt_dict_get(&unpacker->whole, piece - 1, 0));
}

static void on_cut(struct vt_profile *profile, struct vt_strand *strand, const struct vt_gap *gap)
{
    struct vt_accesses *accesses = (struct vt_accesses *)profile;
    struct vt_unpacker *unpacker = accesses->unpacker;

    /* Instructions are missing within the piece, so its records no longer line up. */
    if (gap && strand == accesses->strand && accesses->piece &&
        unpacker->codes != unpacker->codes_end)
        unpacker->lost = true;
}

static void on_event(struct vt_profile *profile, G_GNUC_UNUSED struct vt_strand *strand,
                     const struct vt_flow_event *event)
{
    struct vt_accesses *accesses = (struct vt_accesses *)profile;

    if (accesses->event && accesses->strand)
        accesses->event(accesses, event);
}

void vt_accesses_follow(struct vt_accesses *accesses, struct vt_flow *flow)
{
    accesses->profile.run = on_run;
    accesses->profile.piece = on_piece;
    accesses->profile.event = on_event;
    accesses->profile.cut = on_cut;
    accesses->model = flow->model;
    accesses->insns = g_ptr_array_new();
    accesses->unpacker = g_new0(struct vt_unpacker, 1);
    vt_flow_add(flow, &accesses->profile);
}

void vt_accesses_clear(struct vt_accesses *accesses)
{
    struct vt_unpacker *unpacker = accesses->unpacker;

    vt_arena_clear(&unpacker->arena);
    vt_dict_clear(&unpacker->insns);
    vt_dict_clear(&unpacker->blocks);
    vt_dict_clear(&unpacker->weights);
    vt_dict_clear(&unpacker->whole);
    g_free(unpacker);
    g_ptr_array_unref(accesses->insns);
}

bool vt_model_has_operands(const struct vt_model *model)
{
    for (guint i = 0; i < model->streams->len; i++) {
        const GArray *pieces = ((const struct vt_stream *)model->streams->pdata[i])->pieces;

        for (guint j = 0; j < pieces->len; j++)
            if (g_array_index(pieces, struct vt_piece, j).operands)
                return true;
    }
    return false;
}
