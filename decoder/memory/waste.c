#include "decoder/memory/waste.h"

#include <math.h>

#include "decoder/memory/shadow.h"
#include "decoder/memory/trivial.h"

#define PAGE_BITS 9
#define MAX_PENDING 8
#define MAX_READ_BY_KERNEL (16 << 20)

/* Eight bytes of the target's, as one thread has seen them. Masks have a bit for each. */
struct cell {
    uint32_t writers[8];
    uint64_t value;                   /* as last loaded */
    const struct vt_context *context; /* of the last store */
    uint32_t loaders[2];              /* the last, and another */
    uint32_t epoch;
    uint8_t loader_masks[2];
    uint8_t unread;
    uint8_t shared : 1; /* another thread uses its page */
    uint8_t last_writer : 3;
};

struct page {
    struct cell cells[1 << (PAGE_BITS - 3)];
};

/* What a cell says holds only from these epochs on. */
struct thread {
    uint32_t window_epoch;
    uint32_t epoch; /* for its unread bytes */
};

/* The findings of a frame that wait to hear which path it is on. */
struct pending {
    unsigned count;
    struct {
        struct vt_votes *paths;
        float weight;
    } list[MAX_PENDING];
};

struct analysis {
    struct vt_waste waste;
    struct vt_shadow shadow;  /* by stream */
    struct vt_dict first_use; /* the page that each space had first at an address */
    struct thread *threads;   /* by stream */
    struct thread *thread;
    uint32_t stream;
    uint32_t space;
    bool alone; /* no other thread is in its space */
    uint32_t random;
    struct vt_arena arena;
};

struct finding {
    struct vt_waste_site *site;
    enum vt_waste_kind kind;
    unsigned bytes;
    uint32_t partner;
    uint64_t address;
    uint64_t value;
    const struct vt_context *context;
};

static struct vt_waste_site *site_numbered(const struct analysis *analysis, uint32_t number)
{
    return analysis->waste.accesses.insns->pdata[number - 1];
}

static void await_path(struct analysis *analysis, struct vt_votes *paths, double weight)
{
    struct vt_accesses *accesses = &analysis->waste.accesses;

    vt_strand_show_frame(accesses->strand);
    if (!accesses->strand->frame)
        return;

    void **data = &accesses->strand->frame->data[accesses->profile.slot];
    struct pending *pending = *data = *data ?: g_new0(struct pending, 1);

    if (pending->count < MAX_PENDING)
        pending->list[pending->count++] = (typeof(*pending->list)){paths, (float)weight};
}

static void on_path(struct vt_profile *profile, struct vt_strand *strand,
                    const struct vt_path *path, G_GNUC_UNUSED uint64_t repeats)
{
    g_autofree struct pending *pending = g_steal_pointer(&strand->frame->data[profile->slot]);

    for (unsigned i = 0; pending && i < pending->count; i++)
        vt_vote(pending->list[i].paths, (uintptr_t)path, pending->list[i].weight);
}

static void on_leave(struct vt_profile *profile, struct vt_strand *strand,
                     G_GNUC_UNUSED enum vt_leave how)
{
    g_clear_pointer(&strand->frame->data[profile->slot], g_free);
}

static G_GNUC_NO_INLINE void describe(struct analysis *analysis, const struct finding *finding,
                                      double weight)
{
    struct vt_waste_details **slot = &finding->site->details[finding->kind];
    struct vt_waste_details *details = *slot =
        *slot ?: vt_arena_alloc(&analysis->arena, sizeof(*details));

    if (finding->partner)
        vt_vote(&details->partners, (uintptr_t)site_numbered(analysis, finding->partner), weight);
    if (finding->address)
        vt_vote(&details->objects,
                (uintptr_t)vt_objects_find(analysis->waste.objects, &analysis->waste.accesses,
                                           finding->address),
                weight);
    if (finding->context)
        vt_vote(&details->contexts, (uintptr_t)finding->context, weight);
    vt_vote(&details->values, finding->value, weight);
    await_path(analysis, &details->paths, weight);
}

/* Counts a finding, and returns its weight if it is to be described. */
static inline double count(struct analysis *analysis, struct vt_waste_site *site,
                           enum vt_waste_kind kind, unsigned bytes)
{
    double weight = analysis->waste.accesses.weight * bytes;

    site->wasted[kind] += weight;
    return weight > 0 ? weight * vt_sampler_next(&site->samplers[kind], &analysis->random) : 0;
}

static inline void find(struct analysis *analysis, const struct vt_access *access,
                        enum vt_waste_kind kind, unsigned bytes, uint32_t partner)
{
    struct vt_waste_site *site = (struct vt_waste_site *)access->insn;
    double weight = count(analysis, site, kind, bytes);

    if (G_UNLIKELY(weight > 0))
        describe(analysis,
                 &(struct finding){site, kind, bytes, partner, access->address,
                                   vt_access_number(access->before, access->element),
                                   analysis->waste.accesses.strand->context},
                 weight);
}

static void forget_all(struct analysis *analysis)
{
    vt_shadow_clear(&analysis->shadow);
    vt_dict_clear(&analysis->first_use);
}

static void share(struct page *page)
{
    for (size_t i = 0; i < G_N_ELEMENTS(page->cells); i++)
        page->cells[i].shared = true;
}

static G_GNUC_NO_INLINE struct page *add_page(struct analysis *analysis, uint64_t number)
{
    if (vt_shadow_is_full(&analysis->shadow)) {
        analysis->waste.forgotten++;
        forget_all(analysis);
    }

    struct page *page = vt_shadow_add(&analysis->shadow, analysis->stream, number);
    struct page *first = vt_dict_get(&analysis->first_use, analysis->space, number);

    if (first) {
        share(first);
        share(page);
    } else if (!analysis->alone) {
        vt_dict_put(&analysis->first_use, analysis->space, number, page);
    }
    return page;
}

static inline struct cell *cell_at(struct analysis *analysis, uint64_t address)
{
    const struct thread *thread = analysis->thread;
    struct page *page = vt_shadow_find(&analysis->shadow, analysis->stream, address >> PAGE_BITS)
                            ?: add_page(analysis, address >> PAGE_BITS);
    struct cell *cell = &page->cells[address / 8 % G_N_ELEMENTS(page->cells)];

    if (G_UNLIKELY(cell->epoch != thread->epoch)) {
        if (cell->epoch < thread->window_epoch)
            *cell = (struct cell){.shared = cell->shared};
        cell->unread = 0;
        cell->epoch = thread->epoch;
    }
    return cell;
}

/* The part of an access that lies in one cell. */
struct part {
    struct cell *cell;
    unsigned first;
    unsigned size;
    uint8_t mask;
};

static inline struct part part_at(struct analysis *analysis, uint64_t address, uint64_t left)
{
    unsigned first = address % 8, size = MIN(left, 8 - first);

    return (struct part){cell_at(analysis, address), first, size, ((1U << size) - 1) << first};
}

static void touch(struct analysis *analysis, uint64_t address, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        struct part part = part_at(analysis, address + done, size - done);

        part.cell->unread &= ~part.mask;
        done += part.size;
    }
}

static inline void find_zeros(struct analysis *analysis, const struct vt_access *access)
{
    struct vt_waste_site *site = (struct vt_waste_site *)access->insn;
    unsigned element = access->element, bytes = 0;

    for (unsigned at = 0; at < access->size; at += element) {
        uint64_t number = vt_access_number(access->before + at, element);

        site->loaded_bits |= number;
        if (access->flags & VT_ACCESS_FLOAT)
            bytes += number << (65 - 8 * element) ? 0 : element;
        else
            bytes += element - (number ? 8 - __builtin_clzll(number) / 8 : 0);
    }
    find(analysis, access, VT_REDUNDANT_ZERO, bytes, 0);
}

static inline void load(struct analysis *analysis, const struct vt_access *access)
{
    struct vt_waste_site *site = (struct vt_waste_site *)access->insn;
    uint32_t partner = 0, number = site->insn.number;
    uint64_t differs = 0, unknown = 0;

    for (unsigned done = 0; done < access->size;) {
        struct part part = part_at(analysis, access->address + done, access->size - done);
        struct cell *cell = part.cell;
        uint64_t bits = UINT64_MAX >> (64 - 8 * part.size) << 8 * part.first;
        uint64_t change =
            (vt_access_number(access->before + done, 8) << 8 * part.first ^ cell->value) & bits;
        uint8_t *masks = cell->loader_masks;

        differs |= change;
        unknown |= part.mask & ~(masks[0] | masks[1]);
        partner = cell->loaders[!(masks[0] & part.mask)];
        cell->value ^= change;
        cell->unread &= ~part.mask;
        if (cell->loaders[0] != number && masks[0] & ~part.mask) {
            /* With a third load in play, the second is no longer known for each byte. */
            cell->loaders[1] = masks[1] & ~part.mask ? 0 : cell->loaders[0];
            masks[1] |= masks[0];
            masks[0] = 0;
        }
        cell->loaders[0] = number;
        masks[0] |= part.mask;
        masks[1] &= ~part.mask;
        done += part.size;
    }
    site->loaded += analysis->waste.accesses.weight * access->size;
    if (unknown && analysis->thread->window_epoch > 1)
        site->first_loaded += analysis->waste.accesses.weight * access->size;
    find(analysis, access, VT_REDUNDANT_LOAD, differs | unknown ? 0 : access->size, partner);
    find_zeros(analysis, access);
}

static void kill_stores(struct analysis *analysis, const struct vt_access *access, struct part part,
                        unsigned done)
{
    const struct cell *cell = part.cell;

    for (unsigned dead = cell->unread & part.mask; dead;) {
        unsigned first = __builtin_ctz(dead), bytes = 0;
        struct vt_waste_site *site = site_numbered(analysis, cell->writers[first]);

        for (; dead >> (first + bytes) & 1 && cell->writers[first + bytes] == site->insn.number;
             bytes++)
            dead ^= 1U << (first + bytes);

        double weight = count(analysis, site, VT_DEAD_STORE, bytes);
        unsigned size = MIN(site->insn.operands.memory->element, 1U << g_bit_storage(bytes) >> 1);

        if (G_UNLIKELY(weight > 0))
            describe(
                analysis,
                &(struct finding){
                    site, VT_DEAD_STORE, bytes, access->insn->number, access->address + done,
                    access->before
                        ? vt_access_number(access->before + done + first - part.first, size)
                        : 0,
                    cell->writers[cell->last_writer] == site->insn.number ? cell->context : NULL},
                weight);
    }
}

/* Vectors of four-byte floats are left out, since compilers copy anything with those moves. */
static bool is_nearly_silent(const struct vt_access *access)
{
    if (access->element != sizeof(double) && access->size != sizeof(float))
        return false;
    for (unsigned at = 0; at < access->size; at += access->element) {
        double before =
            vt_access_real(vt_access_number(access->before + at, access->element), access->element);
        double after =
            vt_access_real(vt_access_number(access->after + at, access->element), access->element);

        if (before != after &&
            !(fabs(before) > 1e-37 && fabs(after - before) <= fabs(before) / 100))
            return false;
    }
    return true;
}

static inline void store(struct analysis *analysis, const struct vt_access *access)
{
    struct vt_waste_site *site = (struct vt_waste_site *)access->insn;
    double weight = analysis->waste.accesses.weight;
    uint32_t partner = 0;
    uint64_t differs = !access->after;

    for (unsigned done = 0; done < access->size;) {
        struct part part = part_at(analysis, access->address + done, access->size - done);
        struct cell *cell = part.cell;

        if (cell->unread & part.mask && !cell->shared)
            kill_stores(analysis, access, part, done);
        if (access->after)
            differs |= vt_access_number(access->before + done, part.size) ^
                       vt_access_number(access->after + done, part.size);
        partner = cell->writers[part.first];
        for (unsigned i = 0; i < 8; i++)
            cell->writers[i] = i - part.first < part.size ? site->insn.number : cell->writers[i];
        cell->unread = weight > 0 ? cell->unread | part.mask : cell->unread & ~part.mask;
        cell->context = analysis->waste.accesses.strand->context;
        cell->last_writer = part.first;
        done += part.size;
    }
    site->written += weight * access->size;
    if (!differs)
        find(analysis, access, VT_SILENT_STORE, access->size, partner);
    else if (access->flags & VT_ACCESS_FLOAT && access->after && is_nearly_silent(access))
        find(analysis, access, VT_NEARLY_SILENT_STORE, access->size, partner);
}

static void on_access(struct vt_accesses *accesses, const struct vt_access *access)
{
    struct analysis *analysis = (struct analysis *)accesses;

    /* An atomic is there for other threads, whatever it does to this one's view. */
    if (!access->exact || access->insn->operands.orders ||
        (!access->before && access->flags & VT_ACCESS_READS)) {
        touch(analysis, access->address, access->size);
        return;
    }
    if (access->flags & VT_ACCESS_READS)
        load(analysis, access);
    if (access->flags & VT_ACCESS_WRITES)
        store(analysis, access);
}

static void on_arithmetic(struct vt_accesses *accesses, struct vt_data_insn *insn,
                          const uint8_t *record)
{
    struct analysis *analysis = (struct analysis *)accesses;
    struct vt_waste_site *site = (struct vt_waste_site *)insn;
    unsigned bytes = insn->operands.lane_size * insn->operands.lane_count;
    uint64_t operand = 0;

    if (insn->operands.orders)
        return;
    site->computed += accesses->weight * bytes;

    double weight = count(analysis, site, VT_TRIVIAL_OP,
                          vt_is_trivial(&insn->operands, record, &operand) ? bytes : 0);

    if (G_UNLIKELY(weight > 0))
        describe(analysis,
                 &(struct finding){site, VT_TRIVIAL_OP, bytes, .value = operand,
                                   .context = accesses->strand->context},
                 weight);
}

static void on_publish(struct vt_accesses *accesses)
{
    struct thread *thread = ((struct analysis *)accesses)->thread;

    if (thread)
        thread->epoch++;
}

static bool has_company(const struct vt_model *model, const struct vt_stream *stream)
{
    for (guint i = 0; i < model->streams->len; i++) {
        const struct vt_stream *other = model->streams->pdata[i];

        if (other->record.space == stream->record.space && other->record.tid != stream->record.tid)
            return true;
    }
    return false;
}

static void on_turn(struct vt_accesses *accesses, bool continues)
{
    struct analysis *analysis = (struct analysis *)accesses;
    const struct vt_stream *stream = accesses->strand->stream;
    struct thread *thread = &analysis->threads[stream->index];

    if (thread != analysis->thread)
        analysis->alone = !has_company(accesses->model, stream);
    analysis->thread = thread;
    analysis->stream = stream->index;
    analysis->space = stream->record.space;
    if (continues)
        return;
    thread->window_epoch = ++thread->epoch;
    /* Between windows it loses nothing. */
    if (accesses->estimated && 2 * analysis->shadow.arena.size > analysis->shadow.limit)
        forget_all(analysis);
}

/* x86-64's numbers, whatever reads the recording. */
enum {
    CALL_READ = 0,
    CALL_WRITE = 1,
    CALL_CLOSE = 3,
    CALL_LSEEK = 8,
    CALL_BRK = 12,
    CALL_PREAD = 17,
    CALL_PWRITE = 18,
    CALL_GETPID = 39,
};

/* Of most system calls the recording does not say what they read, so they may have read it all. */
static void take_syscall(struct analysis *analysis, struct vt_cursor body)
{
    uint64_t number = vt_cursor_varint(&body);

    vt_cursor_varint(&body);
    vt_cursor_varint(&body);

    uint64_t buffer = vt_cursor_varint(&body), result = vt_cursor_varint(&body);
    bool writes = number == CALL_WRITE || number == CALL_PWRITE;
    bool reads = number == CALL_READ || number == CALL_PREAD;

    if (analysis->alone && (reads || writes) && result <= MAX_READ_BY_KERNEL)
        touch(analysis, buffer, result);
    else if (!analysis->alone || (number != CALL_CLOSE && number != CALL_LSEEK &&
                                  number != CALL_BRK && number != CALL_GETPID))
        on_publish(&analysis->waste.accesses);
}

static void on_event(struct vt_accesses *accesses, const struct vt_flow_event *event)
{
    struct analysis *analysis = (struct analysis *)accesses;

    vt_objects_note(analysis->waste.objects, accesses, event);
    if (event->kind == VT_EVENT_SYSCALL && accesses->piece)
        take_syscall(analysis, event->body);
}

double vt_waste_basis(const struct vt_waste_site *site, enum vt_waste_kind kind)
{
    return kind == VT_TRIVIAL_OP       ? site->computed
           : kind >= VT_REDUNDANT_LOAD ? site->loaded
                                       : site->written;
}

/* Loads whose forerunner may lie before their window are taken to be like the site's others. */
double vt_waste_bytes(const struct vt_waste_site *site, enum vt_waste_kind kind)
{
    if (kind == VT_REDUNDANT_LOAD && site->wasted[kind] > 0 && site->first_loaded > 0)
        return site->wasted[kind] * site->loaded / (site->loaded - site->first_loaded);
    return site->wasted[kind];
}

/* Zeros waste space, and so time only where the cache is short of it. */
double vt_waste_cycles(const struct vt_waste_site *site, enum vt_waste_kind kind)
{
    const struct vt_operands *operands = &site->insn.operands;
    double bytes = vt_waste_bytes(site, kind);
    double each = operands->memory->form == VT_FORM_REPEATED ? 32 : MAX(operands->memory->size, 1);

    if (kind == VT_TRIVIAL_OP && operands->arithmetic)
        return bytes / (operands->lane_size * operands->lane_count) *
               vt_arithmetic_cycles(operands);
    return kind == VT_REDUNDANT_ZERO ? bytes / 64 : bytes / each;
}

struct vt_waste *vt_waste_new(struct vt_flow *flow)
{
    struct analysis *analysis = g_new(struct analysis, 1);

    *analysis = (struct analysis){
        .waste = {{{VT_NEED_CONTEXTS, .path = on_path, .leave = on_leave},
                   sizeof(struct vt_waste_site),
                   on_access,
                   on_arithmetic,
                   on_turn,
                   on_publish,
                   on_event},
                  vt_objects_new(flow->model)},
        .shadow = {sizeof(struct page), sizeof(struct cell) / 8 * VT_WASTE_MAX_BYTES},
        .threads = g_new0(struct thread, flow->model->streams->len),
        .random = 1,
    };
    vt_accesses_follow(&analysis->waste.accesses, flow);
    return &analysis->waste;
}

void vt_waste_free(struct vt_waste *waste)
{
    struct analysis *analysis = (struct analysis *)waste;

    forget_all(analysis);
    vt_arena_clear(&analysis->arena);
    vt_objects_free(waste->objects);
    vt_accesses_clear(&waste->accesses);
    g_free(analysis->threads);
    g_free(analysis);
}
