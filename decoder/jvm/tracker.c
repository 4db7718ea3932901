#include "decoder/jvm/tracker.h"

#include "decoder/flow/atlas.h"
#include "decoder/jvm/routes.h"

#define MAX_BLOCKS 24
/* A loop's test that has this many copies has been unrolled, and its trips are not known. */
#define UNROLLED_COPIES 3

/* What a block of compiled code tells. */
struct sign {
    struct vt_java_code *code;
    const struct vt_spot *evidence; /* the branch or invocation that its last instruction is */
    unsigned *copies;               /* of that branch that have run */
    size_t count;
    const struct vt_spot *spots[];
};

/* A frame of compiled code, since its last evidence. */
struct progress {
    struct vt_java_code *code;
    const struct sign *last; /* NULL at the entry */
    bool lost;
    bool looped;
    bool spun; /* in a loop whose test is no evidence */
    bool threw;
    bool astray; /* at a branch that no route led to, whose debug information may be another's */
    uint64_t resumes_at; /* after a call */
    uint64_t hash;
    unsigned count;
    const struct sign *signs[MAX_BLOCKS];
};

struct vt_tracker {
    struct vt_profile profile;
    vt_bytecode_fn *tell;
    void *data;
    struct vt_router router;
    struct vt_dict signs;
    struct vt_dict copies;
    struct vt_dict routes;
};

static void count_copy(struct vt_tracker *tracker, struct sign *sign, uint64_t address)
{
    sign->copies = vt_dict_get(&tracker->copies, sign->code, sign->evidence)
                       ?: vt_dict_put(&tracker->copies, sign->code, sign->evidence,
                                      vt_arena_alloc(&tracker->router.arena, sizeof(unsigned)));
    if (!vt_dict_get(&tracker->copies, sign->code, address)) {
        vt_dict_put(&tracker->copies, sign->code, address, sign);
        *sign->copies += vt_spot_bytecode(sign->evidence)->kind == VT_INSN_BRANCH;
    }
}

static const struct sign *learn(struct vt_tracker *tracker, const struct vt_block *block)
{
    struct sign *sign = vt_arena_alloc(&tracker->router.arena,
                                       sizeof(*sign) + block->instructions * sizeof(*sign->spots));
    const struct vt_spot *spot = NULL;
    uint64_t address = block->offset;

    sign->code = vt_java_code_at(block->file, address);
    for (unsigned i = 0; i < block->instructions; address += block->sizes[i++]) {
        spot = vt_router_spot(&tracker->router, sign->code, address);
        if (spot && (!sign->count || sign->spots[sign->count - 1] != spot))
            sign->spots[sign->count++] = spot;
    }
    if (spot && (vt_kind_is_call(block->kind)
                     ? vt_spot_bytecode(spot)->kind == VT_INSN_INDIRECT_CALL
                     : (block->kind == VT_INSN_BRANCH || block->kind == VT_INSN_INDIRECT_JUMP) &&
                           vt_spot_chooses(spot))) {
        sign->evidence = spot;
        count_copy(tracker, sign, vt_block_last(block));
    }
    return vt_dict_put(&tracker->signs, block, 0, sign);
}

static const struct vt_route *route_to(struct vt_tracker *tracker, const struct progress *progress,
                                       const struct vt_spot *to)
{
    const struct vt_spot *from = progress->last ? progress->last->evidence : NULL;
    uint64_t key = vt_hash((uintptr_t)to + progress->threw, (uintptr_t)from);
    const struct vt_route *route = vt_dict_get(&tracker->routes, key, progress->hash);

    if (route)
        return route;

    g_autoptr(GPtrArray) seen = g_ptr_array_new();

    for (unsigned i = 0; i < progress->count; i++)
        for (size_t j = 0; j < progress->signs[i]->count; j++)
            if (!g_ptr_array_find(seen, progress->signs[i]->spots[j], NULL))
                g_ptr_array_add(seen, (void *)progress->signs[i]->spots[j]);
    route = vt_router_find(&tracker->router,
                           &(struct vt_journey){progress->code, from, to, progress->threw, seen});
    return vt_dict_put(&tracker->routes, key, progress->hash, route);
}

static void tell_stop(struct vt_tracker *tracker, const struct vt_strand *strand,
                      struct vt_stop stop)
{
    const struct vt_bytecode *bytecode = vt_spot_bytecode(stop.spot);

    tracker->tell(tracker->data, strand,
                  &(struct vt_ran_bytecode){stop.spot->method, bytecode, bytecode->opcode, true,
                                            stop.certain, stop.opaque});
}

static bool is_unrolled(const struct sign *sign)
{
    return sign && sign->copies && *sign->copies >= UNROLLED_COPIES;
}

/* @sign has evidence, or else the method returns. */
static void arrive(struct vt_tracker *tracker, const struct vt_strand *strand,
                   struct progress *progress, const struct sign *sign)
{
    const struct vt_route *route =
        progress->lost ? NULL : route_to(tracker, progress, sign->evidence);
    bool unrolled = is_unrolled(progress->last) && is_unrolled(sign);

    bool calls = sign->evidence && !vt_spot_chooses(sign->evidence);

    progress->astray |= route && !route->found;
    if ((progress->spun || unrolled) && progress->last && progress->last->evidence)
        tell_stop(tracker, strand, (struct vt_stop){progress->last->evidence, .opaque = true});
    for (size_t i = 0; route && i < route->count; i++) {
        struct vt_stop stop = route->stops[i];

        stop.certain &= !unrolled && (!progress->astray || (calls && i + 1 == route->count));
        tell_stop(tracker, strand, stop);
    }
    if (!route && sign->evidence)
        tell_stop(tracker, strand, (struct vt_stop){sign->evidence, true});
    progress->astray &= !calls;
    progress->last = sign;
    progress->lost = !sign->evidence;
    progress->looped = progress->spun = progress->threw = false;
    progress->hash = progress->count = 0;
}

static void run_compiled(struct vt_tracker *tracker, struct vt_strand *strand,
                         const struct vt_run *run)
{
    const struct vt_block *block = run->block;
    const struct sign *sign = vt_dict_get(&tracker->signs, block, 0) ?: learn(tracker, block);
    void **data = &strand->frame->data[tracker->profile.slot];
    struct progress *progress = *data = *data ?: g_new0(struct progress, 1);

    if (progress->code != sign->code)
        *progress =
            (struct progress){sign->code, .lost = !strand->frame->whole ||
                                                  strand->frame->start.instructions + run->first !=
                                                      strand->cost.instructions};
    if (run->first + run->count < block->instructions)
        return;
    progress->threw |= progress->resumes_at && block->offset != progress->resumes_at;
    progress->resumes_at = 0;
    for (unsigned i = 0; i < progress->count; i++)
        progress->spun |= progress->signs[i] == sign;
    if (progress->count < MAX_BLOCKS) {
        progress->signs[progress->count++] = sign;
        progress->hash = vt_hash(progress->hash, (uintptr_t)sign);
    }

    /* One bytecode may take several branches, as a switch does. */
    bool same = sign->evidence && progress->last && progress->last->evidence == sign->evidence &&
                !progress->looped && !vt_kind_is_call(block->kind);

    if (block->kind == VT_INSN_RETURN || (sign->evidence && !same))
        arrive(tracker, strand, progress, sign);
    if (vt_kind_is_call(block->kind) && sign->evidence)
        progress->resumes_at = block->offset + block->size;
    progress->looped |= !vt_kind_is_call(block->kind) && run->next &&
                        run->next->routine == block->routine && run->next->offset <= block->offset;
}

static void on_run(struct vt_profile *profile, struct vt_strand *strand, const struct vt_run *run)
{
    struct vt_tracker *tracker = (struct vt_tracker *)profile;
    const struct vt_block *block = run->block;
    const struct vt_java_method *method = block->routine->method;
    uint32_t index = vt_java_index_at(block->offset);

    if (!method || !strand->frame)
        return;
    if (!vt_file_is_bytecodes(block->file))
        run_compiled(tracker, strand, run);
    else if (block->offset % VT_SLOT_SIZE == 0 && !run->first &&
             (method->number || index < VT_OPCODES))
        tracker->tell(
            tracker->data, strand,
            &(struct vt_ran_bytecode){method, method->number ? &method->bytecodes[index] : NULL,
                                      method->number ? method->bytecodes[index].opcode : (int)index,
                                      .certain = !(block->flags & VT_INSN_DOUBTFUL)});
}

static void on_leave(struct vt_profile *profile, struct vt_strand *strand,
                     G_GNUC_UNUSED enum vt_leave how)
{
    g_clear_pointer(&strand->frame->data[profile->slot], g_free);
}

struct vt_tracker *vt_tracker_new(struct vt_flow *flow, vt_bytecode_fn *tell, void *data)
{
    struct vt_tracker *tracker = g_new(struct vt_tracker, 1);

    *tracker =
        (struct vt_tracker){{.run = on_run, .leave = on_leave}, tell, data, {flow->model->java}};
    vt_flow_add(flow, &tracker->profile);
    return tracker;
}

void vt_tracker_free(struct vt_tracker *tracker)
{
    vt_router_clear(&tracker->router);
    vt_dict_clear(&tracker->signs);
    vt_dict_clear(&tracker->copies);
    vt_dict_clear(&tracker->routes);
    g_free(tracker);
}
