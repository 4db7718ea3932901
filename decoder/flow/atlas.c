#include "decoder/flow/atlas.h"

#include <inttypes.h>

#include "decoder/jvm/java.h"
#include "decoder/space.h"
#include "lib/image/names.h"

/* More than can be listed. A damaged trace may have one for each of its packets. */
#define MAX_CAUSES 200000

static void unlock(struct vt_atlas **atlas)
{
    pthread_mutex_unlock(&(*atlas)->lock);
}

/* Holds the lock of @atlas until the end of the scope. */
#define LOCKED(atlas)                                                                              \
    __attribute__((cleanup(unlock), unused)) struct vt_atlas *locked =                             \
        (pthread_mutex_lock(&(atlas)->lock), atlas)

static uint32_t index_add(struct vt_index *index, const void *item)
{
    uint32_t id = ++index->count;

    if (!index->pages[id >> 16])
        index->pages[id >> 16] = g_new(const void *, 1 << 16);
    index->pages[id >> 16][id & 0xffff] = item;
    return id;
}

static void index_clear(struct vt_index *index)
{
    for (uint32_t page = 0; page <= index->count >> 16; page++)
        g_free(index->pages[page]);
}

struct vt_atlas *vt_atlas_new(void)
{
    struct vt_atlas *atlas = g_new0(struct vt_atlas, 1);

    atlas->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    atlas->causes = g_hash_table_new(g_str_hash, g_str_equal);
    return atlas;
}

void vt_atlas_free(struct vt_atlas *atlas)
{
    for (size_t i = 0; i < atlas->routines.size; i++) {
        struct vt_routine_info *info = atlas->routines.slots[i].value;

        if (info && info->graph)
            vt_graph_free(info->graph);
    }
    vt_dict_clear(&atlas->routines);
    vt_dict_clear(&atlas->blocks);
    vt_dict_clear(&atlas->steps);
    vt_dict_clear(&atlas->sites);
    g_hash_table_unref(atlas->causes);
    index_clear(&atlas->step_index);
    index_clear(&atlas->site_index);
    vt_arena_clear(&atlas->arena);
    pthread_mutex_destroy(&atlas->lock);
    g_free(atlas);
}

uint32_t vt_atlas_step_count(struct vt_atlas *atlas)
{
    LOCKED(atlas);
    return atlas->step_index.count;
}

const char *vt_atlas_cause(struct vt_atlas *atlas, const char *text)
{
    LOCKED(atlas);
    char *cause = g_hash_table_lookup(atlas->causes, text);

    if (!cause && g_hash_table_size(atlas->causes) < MAX_CAUSES)
        g_hash_table_add(atlas->causes,
                         cause = vt_arena_copy(&atlas->arena, text, strlen(text) + 1));
    return cause ?: "the trace cannot be followed";
}

void vt_scout_clear(struct vt_scout *scout)
{
    vt_dict_clear(&scout->blocks);
    vt_dict_clear(&scout->steps);
}

const char *vt_routine_name(const struct vt_routine *routine)
{
    return vt_info(routine)->name
               ?: vt_image_function_name(routine->file->image, routine->function);
}

bool vt_routine_matches(const struct vt_routine *routine, const char *glob)
{
    if (routine->method)
        return vt_java_name_matches(vt_routine_name(routine), glob);
    if (!routine->function)
        return vt_symbol_matches(vt_routine_name(routine), glob);
    return vt_image_function_matches(routine->file->image, routine->function, glob);
}

/* Describes the routine that holds @offset, and returns where this part of it ends. */
static uint64_t survey(const struct vt_file *file, uint64_t offset, struct vt_routine *routine)
{
    uint64_t end = UINT64_MAX;

    *routine = (struct vt_routine){file};
    if (file->image) {
        struct vt_function_part part = vt_image_function_at(file->image, offset);

        routine->function = part.function;
        routine->entry = part.function ? part.function->entry : part.start;
        return part.end;
    }
    if (vt_file_is_bytecodes(file)) {
        routine->method = vt_java_method_at(file->java, offset);
    } else {
        routine->symbol = vt_space_symbol(file->space, offset, file->code.time_ns, &end);
        if (routine->symbol && vt_java_is_call_stub(routine->symbol->java, file, offset))
            routine->symbol = NULL;
        routine->entry = routine->symbol ? routine->symbol->record.address : 0;
        routine->method =
            routine->symbol && routine->symbol->java ? routine->symbol->java->method : NULL;
    }
    if (routine->method && file->java)
        *routine = (struct vt_routine){file->java->file, .method = routine->method,
                                       .entry = vt_java_offset(routine->method, 0)};
    return end;
}

static const struct vt_routine *intern_routine(struct vt_atlas *atlas,
                                               const struct vt_routine *routine)
{
    const struct vt_file *file = routine->file;
    const void *owner = routine->function ? (const void *)routine->function
                        : routine->method ? (const void *)routine->method
                        : routine->symbol ? (const void *)routine->symbol
                        : file->image     ? (const void *)file
                                          : (const void *)file->space;
    struct vt_routine_info *info = vt_dict_get(&atlas->routines, owner, routine->entry);

    if (info)
        return &info->routine;
    info = vt_arena_alloc(&atlas->arena, sizeof(*info));
    info->routine = *routine;
    info->stub = routine->function && routine->function->stub;
    info->shapeless = !routine->function && !routine->symbol && !routine->method;
    if (routine->method) {
        info->name = routine->method->name;
        info->stub = !routine->method->number;
    } else if (!file->image) {
        info->stub = file->java && (!routine->symbol ||
                                    (routine->symbol->java && routine->symbol->java->passes_on));
        info->name = routine->symbol ? routine->symbol->name : file->name;
    } else if (info->shapeless) {
        g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, file->name,
                                                vt_image_link_address(file->image, routine->entry));

        info->name = vt_arena_copy(&atlas->arena, name, strlen(name) + 1);
    }
    return vt_dict_put(&atlas->routines, owner, routine->entry, info);
}

static const struct vt_return_site *intern_site(struct vt_atlas *atlas, const struct vt_file *file,
                                                const struct vt_routine *routine, uint64_t offset)
{
    struct vt_return_site *site = vt_dict_get(&atlas->sites, file, offset);

    if (site)
        return site;
    site = vt_arena_alloc(&atlas->arena, sizeof(*site));
    *site = (struct vt_return_site){file, routine, offset, index_add(&atlas->site_index, site)};
    return vt_dict_put(&atlas->sites, file, offset, site);
}

const struct vt_return_site *vt_atlas_site(struct vt_atlas *atlas, const struct vt_file *file,
                                           uint64_t offset)
{
    struct vt_routine routine;

    survey(file, offset - 1, &routine);
    LOCKED(atlas);
    return intern_site(atlas, file, intern_routine(atlas, &routine), offset);
}

/* Fills in @info up to the first branch or @end, and @sizes. */
static void decode(struct vt_block_info *info, uint64_t end, uint8_t *sizes)
{
    const unsigned ends_block =
        VT_INSN_WAYPOINT | VT_INSN_WAITS | VT_INSN_WRITES_TRACE | VT_INSN_SWITCHES_SPACE;
    struct vt_block *block = &info->block;
    size_t size = (size_t)VT_BLOCK_MAX_INSTRUCTIONS * VT_INSN_MAX_SIZE;
    const uint8_t *code = vt_file_code(block->file, block->offset, &size);
    struct vt_isa_decoder decoder;
    struct vt_insn insn;

    vt_isa_init(&decoder, info->isa);
    while (code && vt_isa_decode(&decoder, code + block->size, size - block->size,
                                 block->offset + block->size, &insn)) {
        sizes[block->instructions++] = insn.size;
        block->size += insn.size;
        block->kind = insn.kind;
        block->flags |= insn.flags;
        block->target = insn.target;
        if (insn.kind != VT_INSN_PLAIN || insn.flags & ends_block ||
            block->offset + block->size >= end || block->instructions == VT_BLOCK_MAX_INSTRUCTIONS)
            break;
    }
    /* HotSpot moves the stack pointer about freely, and keeps to one stack. */
    if (block->file->java)
        block->flags &= ~VT_INSN_SWITCHES_STACK;
    info->binds =
        block->kind == VT_INSN_INDIRECT_JUMP && vt_isa_is_plt_head(info->isa, code, block->size);
    info->calls = block->kind == VT_INSN_INDIRECT_CALL ||
                  (block->kind == VT_INSN_CALL &&
                   (block->target != block->offset + block->size || info->isa == VT_ISA_AARCH64));
}

static uint64_t block_key(const struct vt_file *file, enum vt_isa isa, unsigned head)
{
    return (uint64_t)file->index << 32 | head << 8 | isa;
}

static const struct vt_block *add_block(struct vt_atlas *atlas, const struct vt_file *file,
                                        uint64_t offset, enum vt_isa isa)
{
    struct vt_block_info made = {.block = {.file = file, .offset = offset}, .isa = isa};
    uint8_t sizes[VT_BLOCK_MAX_INSTRUCTIONS];
    struct vt_routine routine;
    size_t size = 1;

    if (!vt_file_code(file, offset, &size))
        return NULL;
    decode(&made, survey(file, offset, &routine), sizes);
    if (!made.block.instructions)
        return NULL;

    LOCKED(atlas);
    const struct vt_block *block = vt_dict_get(&atlas->blocks, block_key(file, isa, 0), offset);

    if (block)
        return block;
    made.block.routine = intern_routine(atlas, &routine);
    made.block.sizes = vt_arena_copy(&atlas->arena, sizes, made.block.instructions);
    if (made.calls || made.block.kind == VT_INSN_SYSCALL || made.block.kind == VT_INSN_FAR)
        made.site = intern_site(atlas, file, made.block.routine, offset + made.block.size)->id;
    return vt_dict_put(&atlas->blocks, block_key(file, isa, 0), offset,
                       vt_arena_copy(&atlas->arena, &made, sizeof(made)));
}

const struct vt_block *vt_atlas_invent(struct vt_atlas *atlas, struct vt_block block)
{
    struct vt_block_info made = {block, .calls = vt_kind_is_call(block.kind)};
    struct vt_routine routine;

    survey(block.file, block.offset, &routine);
    LOCKED(atlas);
    made.block.routine = intern_routine(atlas, &routine);
    made.block.size = block.instructions;
    made.block.sizes =
        memset(vt_arena_alloc(&atlas->arena, block.instructions), 1, block.instructions);
    if (made.calls)
        made.site =
            intern_site(atlas, block.file, made.block.routine, block.offset + block.instructions)
                ->id;
    return vt_arena_copy(&atlas->arena, &made, sizeof(made));
}

const struct vt_block *vt_scout_block(struct vt_scout *scout, const struct vt_file *file,
                                      uint64_t offset, enum vt_isa isa)
{
    uint64_t key = block_key(file, isa, 0);
    const struct vt_block *block = vt_dict_get(&scout->blocks, key, offset);

    if (block)
        return block;
    pthread_mutex_lock(&scout->atlas->lock);
    block = vt_dict_get(&scout->atlas->blocks, key, offset);
    pthread_mutex_unlock(&scout->atlas->lock);
    if (!block)
        block = add_block(scout->atlas, file, offset, isa);
    return block ? vt_dict_put(&scout->blocks, key, offset, block) : NULL;
}

unsigned vt_block_count_before(const struct vt_block *block, uint64_t size, bool *exact)
{
    unsigned count = 0;
    uint64_t covered = 0;

    while (covered < size && count < block->instructions)
        covered += block->sizes[count++];
    *exact = covered == size;
    return count;
}

bool vt_block_holds(const struct vt_block *block, uint64_t offset)
{
    bool exact = false;

    if (offset - block->offset < block->size)
        vt_block_count_before(block, offset - block->offset, &exact);
    return exact;
}

uint64_t vt_block_offset(const struct vt_block *block, unsigned index)
{
    uint64_t offset = block->offset;

    while (index--)
        offset += block->sizes[index];
    return offset;
}

const struct vt_block *vt_scout_head(struct vt_scout *scout, const struct vt_block *block,
                                     unsigned instructions)
{
    struct vt_atlas *atlas = scout->atlas;
    uint64_t key = block_key(block->file, vt_block_info(block)->isa, instructions);

    if (instructions >= block->instructions)
        return block;

    LOCKED(atlas);
    struct vt_block_info *head = vt_dict_get(&atlas->blocks, key, block->offset);

    if (head)
        return &head->block;
    head = vt_arena_alloc(&atlas->arena, sizeof(*head));
    head->isa = vt_block_info(block)->isa;
    head->block = (struct vt_block){
        .file = block->file,
        .routine = block->routine,
        .offset = block->offset,
        .sizes = block->sizes,
        .instructions = instructions,
        .size = vt_block_offset(block, instructions) - block->offset,
    };
    return vt_dict_put(&atlas->blocks, key, block->offset, head);
}

bool vt_move_between(const struct vt_block *from, const struct vt_block *to, struct vt_move *move)
{
    const struct vt_block_info *info = vt_block_info(from);

    if (!to)
        return false;
    if (info->calls || (from->kind == VT_INSN_SYSCALL && vt_block_jumps(from, to)))
        move->kind = VT_MOVE_CALL;
    else if (from->kind == VT_INSN_RETURN)
        move->kind = VT_MOVE_RETURN;
    else if (to->routine == from->routine)
        return false;
    else
        move->kind = from->kind == VT_INSN_FAR ? VT_MOVE_FAR : VT_MOVE_JUMP;
    move->to = to->routine;
    move->site = info->site;
    move->flags = (to->offset == to->routine->entry ? VT_MOVE_TO_ENTRY : 0) |
                  (from->kind == VT_INSN_INDIRECT_JUMP ? VT_MOVE_INDIRECT : 0) |
                  (info->binds ? VT_MOVE_BINDS : 0) |
                  (from->flags & VT_INSN_SWITCHES_STACK ? VT_MOVE_SWITCHES : 0);
    return true;
}

static struct vt_step *add_step(struct vt_atlas *atlas, const struct vt_block *const *blocks,
                                unsigned count)
{
    struct vt_move moves[VT_STEP_MAX_BLOCKS];
    struct vt_step made = {.block_count = count};
    size_t before = atlas->arena.size;

    for (unsigned i = 0; i < count; i++) {
        made.instructions += blocks[i]->instructions;
        if (vt_move_between(blocks[i], blocks[i + 1], &moves[made.move_count]))
            moves[made.move_count++].position = made.instructions;
    }

    struct vt_step *step =
        vt_arena_alloc(&atlas->arena, sizeof(*step) + made.move_count * sizeof(*moves));

    *step = made;
    memcpy(step->moves, moves, made.move_count * sizeof(*moves));
    step->blocks = vt_arena_copy(&atlas->arena, blocks, (count + 1) * sizeof(*blocks));
    step->id = index_add(&atlas->step_index, step);
    __atomic_fetch_add(&atlas->step_bytes, atlas->arena.size - before, __ATOMIC_RELAXED);
    return step;
}

const struct vt_step *vt_atlas_step(struct vt_atlas *atlas, const struct vt_block *const *blocks,
                                    unsigned count)
{
    uint64_t hash = vt_hash_words(blocks, count + 1);

    LOCKED(atlas);
    for (uint64_t collisions = 0;; collisions++) {
        const struct vt_step *step = vt_dict_get(&atlas->steps, hash, collisions);

        if (!step)
            return vt_dict_put(&atlas->steps, hash, collisions, add_step(atlas, blocks, count));
        if (step->block_count == count &&
            !memcmp(step->blocks, blocks, (count + 1) * sizeof(*blocks)))
            return step;
    }
}

uint32_t vt_scout_edge(struct vt_scout *scout, const struct vt_block *from,
                       const struct vt_block *to)
{
    uintptr_t id = (uintptr_t)vt_dict_get(&scout->steps, from, to);

    if (!id) {
        id = vt_atlas_step(scout->atlas, (const struct vt_block *[]){from, to}, 1)->id;
        vt_dict_put(&scout->steps, from, to, id);
    }
    return id;
}
