#include "decoder/flow/course.h"

#include <inttypes.h>

#include "decoder/space.h"

struct vt_course *vt_course_new(void)
{
    struct vt_course *course = g_new0(struct vt_course, 1);

    course->marks = g_array_new(FALSE, FALSE, sizeof(struct vt_mark));
    course->events = g_byte_array_new();
    course->operands = g_byte_array_new();
    return course;
}

void vt_course_free(struct vt_course *course)
{
    vt_zeroed_free(course->steps, course->step_capacity * sizeof(uint32_t));
    g_array_unref(course->marks);
    g_byte_array_unref(course->events);
    g_byte_array_unref(course->operands);
    g_free(course);
}

uint32_t *vt_course_reserve(struct vt_course *course, size_t count)
{
    count += VT_COURSE_SLACK;
    if (course->step_count + count > course->step_capacity) {
        size_t capacity = (course->step_count + count) / 2 * 3 + 1024;

        course->steps =
            vt_zeroed_grow(course->steps, course->step_capacity, capacity, sizeof(uint32_t));
        course->step_capacity = capacity;
    }
    return course->steps + course->step_count;
}

static inline void emit(struct vt_track *track, uint32_t step, unsigned instructions)
{
    struct vt_course *course = track->course;

    if (course->step_count + VT_COURSE_SLACK >= course->step_capacity)
        vt_course_reserve(course, 1);
    course->steps[course->step_count++] = step;
    course->instructions += instructions;
}

/* The id of the step from @from to @to. */
static uint32_t edge_of(struct vt_track *track, const struct vt_block *from,
                        const struct vt_block *to)
{
    struct vt_block_info *info = vt_block_info(from);

    for (unsigned taken = 0; to && taken < 2; taken++)
        if (__atomic_load_n(&info->next[taken], __ATOMIC_ACQUIRE) == to)
            return __atomic_load_n(&info->steps[taken], __ATOMIC_RELAXED);
    return vt_scout_edge(track->scout, from, to);
}

const struct vt_step *vt_track_release(struct vt_track *track, unsigned count)
{
    const struct vt_step *step = NULL;

    if (count) {
        step = vt_atlas_step(track->scout->atlas, track->held, count);
        emit(track, step->id, step->instructions);
    }
    for (unsigned i = count; i < track->held_count; i++)
        emit(track, edge_of(track, track->held[i], track->held[i + 1]),
             track->held[i]->instructions);
    track->holding = false;
    track->held_count = 0;
    return step;
}

void vt_track_mark(struct vt_track *track, struct vt_mark mark)
{
    vt_track_release(track, 0);
    mark.instruction += track->course->instructions;
    g_array_append_val(track->course->marks, mark);
}

static void mark_here(struct vt_track *track, enum vt_mark_kind kind)
{
    vt_track_mark(track,
                  (struct vt_mark){.kind = kind, .block = track->block, .value = track->address});
}

/* Settles what addresses mean, which may change only where tracing starts or synchronises. */
static void choose_view(struct vt_track *track)
{
    const struct vt_stream_record *stream = &track->course->piece->stream->record;
    uint32_t id = stream->space;

    /* With no time to go by, the last map of each address is the likeliest. */
    track->view_ns =
        track->time_ns || stream->source == VT_SOURCE_SOFT ? track->time_ns : UINT64_MAX;
    if (!id) {
        const struct vt_thread *thread = vt_model_thread(track->model, track->tid);

        id = thread ? vt_thread_space(thread, track->view_ns) : 0;
    }
    track->space = vt_model_space(track->model, id);

    uint64_t view = (uint64_t)id << 32 | vt_space_version(track->space, track->view_ns);

    if (view != track->view) {
        track->view = view;
        track->mapping = (struct vt_mapping){0};
        memset(track->recent, 0, sizeof(track->recent));
    }
}

void vt_track_open(struct vt_track *track, const struct vt_model *model, struct vt_scout *scout,
                   struct vt_course *course, const struct vt_piece *piece)
{
    const struct vt_stream_record *stream = &piece->stream->record;

    course->piece = piece;
    course->step_count = 0;
    course->instructions = 0;
    g_array_set_size(course->marks, 0);
    g_byte_array_set_size(course->events, 0);
    g_byte_array_set_size(course->operands, 0);
    *track = (struct vt_track){
        .model = model,
        .scout = scout,
        .course = course,
        .isa = stream->arch == VT_ARCH_AARCH64 ? VT_ISA_AARCH64 : VT_ISA_X86_64,
        .time_ns = piece->trace->header.start_ns,
        .tid = stream->tid,
        .announced = stream->tid,
    };
    choose_view(track);
}

void vt_track_close(struct vt_track *track)
{
    if (track->block)
        mark_here(track, VT_MARK_END);
}

static bool covers(const struct vt_mapping *mapping, uint64_t address)
{
    return address - mapping->start < mapping->end - mapping->start;
}

static bool map(struct vt_track *track, uint64_t address)
{
    struct vt_mapping found;

    if (covers(&track->mapping, address))
        return true;
    for (unsigned i = 0; i < VT_TRACK_MAPPINGS; i++) {
        if (covers(&track->recent[i], address)) {
            track->mapping = track->recent[i];
            return true;
        }
    }
    if (!vt_space_find(track->space, address, track->view_ns, &found))
        return false;
    track->mapping = track->recent[track->oldest++ % VT_TRACK_MAPPINGS] = found;
    return true;
}

static void choose_thread(struct vt_track *track)
{
    const struct vt_stream_record *stream = &track->course->piece->stream->record;

    if (!stream->tid && !track->named)
        track->tid = vt_model_tid_on(track->model, stream->cpu, track->time_ns ?: UINT64_MAX);
    choose_view(track);
}

const uint8_t *vt_track_code(struct vt_track *track, uint64_t address, size_t *size)
{
    if (!track->block)
        choose_thread(track);
    if (!map(track, address))
        return NULL;
    *size = MIN(*size, track->mapping.end - address);
    return vt_file_code(track->mapping.file, address - track->mapping.bias, size);
}

const struct vt_block *vt_track_look(struct vt_track *track, uint64_t address)
{
    const struct vt_mapping *mapping = &track->mapping;
    bool exact;

    if (!map(track, address))
        return NULL;

    const struct vt_block *block =
        vt_scout_block(track->scout, mapping->file, address - mapping->bias, track->isa);

    if (!block || block->size <= mapping->end - address)
        return block;
    return vt_scout_head(track->scout, block,
                         vt_block_count_before(block, mapping->end - address, &exact));
}

const struct vt_block *vt_track_block(const struct vt_track *track)
{
    return track->block;
}

uint64_t vt_track_address(const struct vt_track *track)
{
    return track->address;
}

static void lose(struct vt_track *track, enum vt_mark_kind kind, uint64_t address, char *cause)
{
    vt_track_mark(track, (struct vt_mark){.kind = kind,
                                          .value = address,
                                          .cause = vt_atlas_cause(track->scout->atlas, cause)});
    g_free(cause);
    track->block = NULL;
    track->lost = true;
}

void vt_track_gap(struct vt_track *track, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    lose(track, VT_MARK_GAP, 0, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static char *describe_missing(struct vt_track *track, uint64_t address)
{
    size_t size = 1;

    if (!map(track, address))
        return g_strdup_printf("no code is known at 0x%" PRIx64, address);

    const struct vt_file *file = track->mapping.file;
    const char *name = file->image ? vt_image_path(file->image) : file->name;

    if (vt_track_code(track, address, &size))
        return g_strdup_printf("no valid instruction at 0x%" PRIx64 " in %s", address, name);
    return g_strdup_printf("the code of %s is missing, at 0x%" PRIx64, name, address);
}

/* Stands at @block, which is what lies at @address. */
static bool arrive(struct vt_track *track, const struct vt_block *block, uint64_t address)
{
    track->fell = !block && !track->lost;
    track->was_on = track->block;
    track->block = block;
    track->address = address;
    if (block) {
        track->lost = false;
        return true;
    }
    /* One stay in missing code is one gap, unless the trace passes to another file meanwhile. */
    if (track->lost) {
        const struct vt_file *file = map(track, address) ? track->mapping.file : NULL;

        if (!file || file == track->missing)
            return false;
    }
    track->missing = map(track, address) ? track->mapping.file : NULL;
    lose(track, VT_MARK_MISSING, address, describe_missing(track, address));
    return false;
}

bool vt_track_retract(struct vt_track *track, uint64_t address)
{
    GArray *marks = track->course->marks;

    for (guint i = marks->len; track->lost && i--;) {
        struct vt_mark *mark = &g_array_index(marks, struct vt_mark, i);

        if (mark->kind == VT_MARK_TIME)
            continue;
        if (mark->kind != VT_MARK_MISSING || mark->value != address || !track->fell)
            break;
        if (track->was_on)
            *mark = (struct vt_mark){mark->instruction, .kind = VT_MARK_STOP};
        else
            g_array_remove_index(marks, i);
        track->lost = false;
        return true;
    }
    return false;
}

static void announce_thread(struct vt_track *track)
{
    if (track->tid != track->announced)
        vt_track_mark(track, (struct vt_mark){.kind = VT_MARK_THREAD, .value = track->tid});
    track->announced = track->tid;
}

static void start(struct vt_track *track, enum vt_mark_kind kind, uint64_t address)
{
    choose_thread(track);
    announce_thread(track);
    if (arrive(track, vt_track_look(track, address), address))
        mark_here(track, kind);
}

void vt_track_begin(struct vt_track *track, uint64_t address)
{
    vt_track_stop(track);
    start(track, VT_MARK_BEGIN, address);
}

void vt_track_sync(struct vt_track *track, uint64_t address)
{
    if (track->block && !vt_track_run_to(track, address) && track->block)
        vt_track_gap(track, "the trace does not match the code before 0x%" PRIx64, address);
    if (!track->block)
        start(track, VT_MARK_SYNC, address);
}

/* @from ran, and @to at @address is next. @step is the id of that step, or 0. */
static inline void pass(struct vt_track *track, const struct vt_block *from,
                        const struct vt_block *to, uint64_t address, uint32_t step)
{
    if (track->course->listing && to && address - to->offset != track->address - from->offset)
        vt_track_mark(track, (struct vt_mark){.kind = VT_MARK_BIAS, .value = address - to->offset});
    if (track->held_count == VT_STEP_MAX_BLOCKS)
        vt_track_release(track, 0);
    if (track->holding) {
        track->held[track->held_count++] = from;
        track->held[track->held_count] = to;
    } else {
        emit(track, step ?: vt_scout_edge(track->scout, from, to), from->instructions);
    }
}

void vt_track_go(struct vt_track *track, uint64_t address)
{
    if (!track->block)
        return;

    const struct vt_block *to = vt_track_look(track, address);

    pass(track, track->block, to, address, 0);
    arrive(track, to, address);
}

void vt_track_branch(struct vt_track *track, bool taken)
{
    const struct vt_block *from = track->block;

    if (!from)
        return;
    taken &= from->kind != VT_INSN_PLAIN;

    uint64_t offset = taken ? from->target : from->offset + from->size;
    uint64_t address = track->address + (offset - from->offset);
    struct vt_block_info *info = vt_block_info(from);
    const struct vt_mapping *mapping = &track->mapping;
    const struct vt_block *to = __atomic_load_n(&info->next[taken], __ATOMIC_ACQUIRE);
    uint32_t step = __atomic_load_n(&info->steps[taken], __ATOMIC_RELAXED);

    /* The link holds in any space that maps all of its target as it maps this block. */
    if (!to || !covers(mapping, address) || mapping->file != from->file ||
        mapping->bias != address - offset || to->size > mapping->end - address) {
        to = vt_track_look(track, address);
        step = vt_scout_edge(track->scout, from, to);
        if (to && to->file == from->file && to->offset == offset &&
            to->size < mapping->end - address) {
            __atomic_store_n(&info->steps[taken], step, __ATOMIC_RELAXED);
            __atomic_store_n(&info->next[taken], to, __ATOMIC_RELEASE);
        }
    }
    pass(track, from, to, address, step);
    arrive(track, to, address);
}

void vt_track_leave(struct vt_track *track)
{
    if (!track->block)
        return;
    pass(track, track->block, NULL, 0, 0);
    track->block = NULL;
    mark_here(track, VT_MARK_STOP);
}

bool vt_track_split(struct vt_track *track, uint64_t address)
{
    bool exact;

    if (!track->block || address - track->address >= track->block->size)
        return false;

    unsigned count = vt_block_count_before(track->block, address - track->address, &exact);

    if (exact && count) {
        track->block = vt_scout_head(track->scout, track->block, count);
        vt_track_go(track, address);
    }
    return exact;
}

bool vt_track_run_to(struct vt_track *track, uint64_t address)
{
    struct vt_cycle_guard guard = {0};

    while (!vt_track_split(track, address)) {
        if (!track->block || vt_block_decides(track->block) ||
            vt_cycle_found(&guard, track->address))
            return false;
        vt_track_branch(track, true);
    }
    return true;
}

void vt_track_stop(struct vt_track *track)
{
    if (track->block)
        mark_here(track, VT_MARK_STOP);
    track->block = NULL;
}

static void transfer(struct vt_track *track, enum vt_mark_kind kind, uint64_t address)
{
    if (track->block && arrive(track, vt_track_look(track, address), address))
        mark_here(track, kind);
}

void vt_track_interrupt(struct vt_track *track, uint64_t handler)
{
    transfer(track, VT_MARK_INTERRUPT, handler);
}

void vt_track_divert(struct vt_track *track, uint64_t address)
{
    transfer(track, VT_MARK_DIVERT, address);
}

void vt_track_time(struct vt_track *track, uint64_t time_ns)
{
    track->time_ns = time_ns;
    vt_track_mark(track, (struct vt_mark){.kind = VT_MARK_TIME, .value = time_ns});
}

void vt_track_thread(struct vt_track *track, uint32_t tid)
{
    bool on = track->block;

    track->named = true;
    if (tid == track->tid && tid == track->announced)
        return;
    vt_track_stop(track);
    track->tid = tid;
    announce_thread(track);
    choose_view(track);
    if (on)
        start(track, VT_MARK_BEGIN, track->address);
}

void vt_track_mode(struct vt_track *track, unsigned bits)
{
    track->isa = bits == 64 ? VT_ISA_X86_64 : bits == 32 ? VT_ISA_X86_32 : VT_ISA_X86_16;
}

void vt_track_value(struct vt_track *track, uint64_t value, unsigned size)
{
    if (track->block)
        vt_track_mark(track, (struct vt_mark){.instruction = track->block->instructions - 1,
                                              .kind = VT_MARK_VALUE,
                                              .value = value,
                                              .size = size});
}
