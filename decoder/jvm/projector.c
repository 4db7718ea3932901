/*
 * Three passes. The first gives each of the interpreter's blocks to a token, and each token to a
 * call; the automaton then places the tokens; and the last writes the steps anew.
 */
#include "decoder/jvm/projector.h"

#include "decoder/jvm/automaton.h"
#include "lib/recording/events.h"

#define MAX_DEPTH (1 << 16)

enum {
    UNSEEN,
    NATIVE,
    INTERPRETS
};

/* An interpreted call that is in progress. */
struct call {
    uint32_t previous;
    uint32_t current; /* tokens, or 0 */
    bool throwing;
};

/* Its tokens are kept here between its pieces. */
struct thread {
    GArray *calls;
    GArray *kept;
    uint64_t anchor;
};

struct vt_projector {
    const struct vt_model *model;
    struct vt_scout *scout;
    struct vt_automaton *automaton;
    GHashTable *threads; /* by stream */
    GByteArray *step_kinds;
    struct vt_dict blocks;

    struct thread *thread;
    GArray *tokens; /* the first is no token */
    GArray *firsts; /* of each call */
    GArray *owners; /* for each step that interprets: its blocks' tokens, and the next block's */
    GArray *steps;
};

static void thread_free(void *data)
{
    struct thread *thread = data;

    g_array_unref(thread->calls);
    g_array_unref(thread->kept);
    g_free(thread);
}

struct vt_projector *vt_projector_new(const struct vt_model *model, struct vt_scout *scout)
{
    struct vt_projector projector = {
        model,
        scout,
        vt_automaton_new(model->java),
        g_hash_table_new_full(NULL, NULL, NULL, thread_free),
        g_byte_array_new(),
        .tokens = g_array_new(FALSE, TRUE, sizeof(struct vt_token)),
        .firsts = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .owners = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .steps = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };

    return g_memdup2(&projector, sizeof(projector));
}

void vt_projector_free(struct vt_projector *projector)
{
    vt_automaton_free(projector->automaton);
    g_hash_table_unref(projector->threads);
    g_byte_array_unref(projector->step_kinds);
    vt_dict_clear(&projector->blocks);
    g_array_unref(projector->tokens);
    g_array_unref(projector->firsts);
    g_array_unref(projector->owners);
    g_array_unref(projector->steps);
    g_free(projector);
}

static const struct vt_java_code *code_of(const struct vt_block *block)
{
    return block && block->routine->symbol ? block->routine->symbol->java : NULL;
}

static enum vt_codelet codelet_of(const struct vt_block *block)
{
    return code_of(block) ? code_of(block)->codelet : VT_CODELET_NONE;
}

static bool has_token(const struct vt_block *block)
{
    return codelet_of(block) && codelet_of(block) != VT_CODELET_EXCEPTION;
}

static const struct vt_step *step_at(const struct vt_projector *projector, uint32_t id)
{
    return vt_index_get(&projector->scout->atlas->step_index, id);
}

static bool interprets(struct vt_projector *projector, uint32_t id)
{
    GByteArray *kinds = projector->step_kinds;
    guint known = kinds->len;

    if (id >= known)
        memset(g_byte_array_set_size(kinds, 2 * id)->data + known, UNSEEN, 2 * id - known);
    if (kinds->data[id] == UNSEEN) {
        const struct vt_step *step = step_at(projector, id);

        kinds->data[id] = NATIVE;
        for (unsigned i = 0; i <= step->block_count; i++)
            kinds->data[id] = codelet_of(step->blocks[i]) ? INTERPRETS : kinds->data[id];
    }
    return kinds->data[id] == INTERPRETS;
}

static struct vt_token *token_at(const struct vt_projector *projector, uint32_t index)
{
    return &g_array_index(projector->tokens, struct vt_token, index);
}

static struct call *push_call(struct vt_projector *projector)
{
    GArray *calls = projector->thread->calls;

    if (calls->len == MAX_DEPTH)
        g_array_set_size(calls, 0);
    return &g_array_index(g_array_set_size(calls, calls->len + 1), struct call, calls->len - 1);
}

static struct call *top_call(struct vt_projector *projector)
{
    GArray *calls = projector->thread->calls;

    return calls->len ? &g_array_index(calls, struct call, calls->len - 1) : push_call(projector);
}

static void pop_call(struct vt_projector *projector)
{
    GArray *calls = projector->thread->calls;

    g_array_set_size(calls, calls->len - (calls->len > 0));
}

static void append_token(struct vt_projector *projector, struct call *call, struct vt_token token)
{
    uint32_t index = projector->tokens->len;

    g_array_append_val(projector->tokens, token);
    if (call->current)
        token_at(projector, call->current)->next = index;
    else
        g_array_append_val(projector->firsts, index);
    *call = (struct call){call->current, index};
}

static struct vt_token *open_token(struct vt_projector *projector, struct call *call,
                                   enum vt_arrival arrival)
{
    append_token(projector, call,
                 (struct vt_token){.opcodes = {VT_NO_OPCODE, VT_NO_OPCODE},
                                   .arrival = call->throwing ? VT_ARRIVES_AT_HANDLER : arrival});
    return token_at(projector, call->current);
}

static void dispatch(struct vt_projector *projector, const struct vt_block *from,
                     const struct vt_java_code *template)
{
    struct call *call = top_call(projector);
    struct vt_token *token = token_at(projector, call->current);

    /* `wide` goes on in the template of the bytecode that it widens. */
    if (code_of(from) && code_of(from)->opcodes[0] == VT_BC_WIDE && call->current)
        return;
    if (!call->current || token->opcodes[0] != VT_NO_OPCODE || call->throwing)
        token = open_token(projector, call, VT_ARRIVES_NEXT);
    memcpy(token->opcodes, template->opcodes, sizeof(token->opcodes));
    token->anchor = projector->thread->anchor;
}

/* Whether one of its instructions starts with the two bytes in @pattern, under @mask. */
static bool holds(const struct vt_block *block, uint16_t pattern, uint16_t mask)
{
    size_t size = block->size;
    const uint8_t *code = vt_file_code(block->file, block->offset, &size);

    for (unsigned i = 0; i < block->instructions; code += block->sizes[i++])
        if (block->sizes[i] == 2 && ((code[0] << 8 | code[1]) & mask) == pattern)
            return true;
    return false;
}

/* Whether @block, a template's, is the last of its bytecode. */
static bool ends_bytecode(const struct vt_block *block)
{
    return codelet_of(block) == VT_CODELET_BYTECODE && code_of(block)->opcodes[0] != VT_BC_WIDE &&
           block->kind == VT_INSN_INDIRECT_JUMP;
}

/* On its way to the runtime, a template calls a part of itself. That is no call of a method. */
static bool calls_out(const struct vt_block *block)
{
    return vt_block_info(block)->calls &&
           (block->kind != VT_INSN_CALL ||
            block->target - code_of(block)->address >= code_of(block)->size);
}

/* Returns the invocation that @from makes, or 0. */
static uint32_t leave_block(struct vt_projector *projector, const struct vt_block *from,
                            const struct vt_block *to)
{
    enum {
        BSWAP = 0x0fc8,
        JUMP_TO_RAX = 0xffe0
    };
    enum vt_codelet codelet = codelet_of(from);

    /* An exception that finds no handler jumps to where the call is removed. */
    if (codelet == VT_CODELET_EXCEPTION && codelet_of(to) == codelet &&
        holds(from, JUMP_TO_RAX, 0xffff)) {
        pop_call(projector);
        return 0;
    }
    if (codelet != VT_CODELET_BYTECODE)
        return 0;

    uint32_t index = top_call(projector)->current;
    enum vt_insn_kind kind = vt_opcode_kind(code_of(from)->opcodes[0]);

    /* Only a branch that is taken reads its offset, which is big-endian. */
    if (kind == VT_INSN_BRANCH && index && holds(from, BSWAP, 0xfff8))
        token_at(projector, index)->taken = true;
    if (!ends_bytecode(from))
        return 0;
    /* A loop that jumps out of the interpreter goes on in compiled code. */
    if (kind == VT_INSN_RETURN || (kind != VT_INSN_INDIRECT_CALL && to && !codelet_of(to)))
        pop_call(projector);
    return kind == VT_INSN_INDIRECT_CALL ? index : 0;
}

static uint32_t owner_now(struct vt_projector *projector, const struct vt_block *block)
{
    if (!has_token(block))
        return 0;

    struct call *call = top_call(projector);

    if (!call->current)
        memcpy(open_token(projector, call, VT_ARRIVES_UNSEEN)->opcodes, code_of(block)->opcodes,
               sizeof(code_of(block)->opcodes));
    return call->current;
}

/* Returns the token of @to. */
static uint32_t cross(struct vt_projector *projector, const struct vt_block *from,
                      const struct vt_block *to)
{
    uint32_t caller = leave_block(projector, from, to);
    enum vt_codelet codelet = codelet_of(to);
    bool jumps = from->kind == VT_INSN_INDIRECT_JUMP;
    /* The runtime returns to just after a call, and a method to the very start of an entry point.
     */
    bool enters =
        code_of(from) != code_of(to) && (from->kind != VT_INSN_RETURN || !from->file->image);

    if (codelet == VT_CODELET_BYTECODE && jumps && codelet_of(from))
        dispatch(projector, from, code_of(to));
    else if (codelet == VT_CODELET_EXCEPTION)
        top_call(projector)->throwing = true;
    else if (codelet == VT_CODELET_ENTRY && enters && from->kind != VT_INSN_RETURN)
        open_token(projector, push_call(projector), VT_ARRIVES_AT_ENTRY)->caller = caller;
    else if (codelet == VT_CODELET_DEOPTIMISATION && enters)
        open_token(projector, push_call(projector), VT_ARRIVES_UNSEEN);
    else if ((codelet == VT_CODELET_RETURN && enters) || (codelet == VT_CODELET_SAFEPOINT && jumps))
        open_token(projector, top_call(projector), VT_ARRIVES_NEXT);
    if (jumps)
        projector->thread->anchor = 0;
    return owner_now(projector, to);
}

static void put_thread_away(struct vt_projector *projector)
{
    struct thread *thread = g_steal_pointer(&projector->thread);

    g_array_set_size(thread->kept, 0);
    for (guint i = 0; i < thread->calls->len; i++) {
        const struct call *call = &g_array_index(thread->calls, struct call, i);

        g_array_append_val(thread->kept, *token_at(projector, call->previous));
        g_array_append_val(thread->kept, *token_at(projector, call->current));
    }
}

static void take_thread_up(struct vt_projector *projector, uint32_t stream, bool continues)
{
    struct thread *thread = g_hash_table_lookup(projector->threads, GUINT_TO_POINTER(stream));

    if (!thread) {
        thread = g_memdup2(&(struct thread){g_array_new(FALSE, TRUE, sizeof(struct call)),
                                            g_array_new(FALSE, FALSE, sizeof(struct vt_token))},
                           sizeof(*thread));
        g_hash_table_insert(projector->threads, GUINT_TO_POINTER(stream), thread);
    }
    projector->thread = thread;
    g_array_set_size(thread->calls, continues ? thread->calls->len : 0);
    for (guint i = 0; i < thread->calls->len; i++) {
        struct call *call = &g_array_index(thread->calls, struct call, i), old = *call;

        call->current = 0;
        for (int last = !old.previous; old.current && last < 2; last++) {
            struct vt_token token = g_array_index(thread->kept, struct vt_token, 2 * i + last);

            token.next = token.caller = 0;
            token.solved = token.opcodes[0] != VT_NO_OPCODE;
            append_token(projector, call, token);
        }
        call->throwing = old.throwing;
    }
}

/* The events and marks that lie before a place in a course. */
struct agenda {
    const struct vt_course *course;
    struct vt_cursor events;
    struct vt_event event;
    bool has_event;
    guint mark;
};

static void catch_up(struct vt_projector *projector, struct agenda *agenda, uint64_t position)
{
    for (; agenda->has_event && agenda->event.instruction < position;
         agenda->has_event = vt_event_next(&agenda->events, &agenda->event))
        if (agenda->event.kind == VT_EVENT_JAVA_ANCHOR && agenda->event.instruction + 1 == position)
            projector->thread->anchor = vt_cursor_varint(&agenda->event.body);
}

/* After a gap, and where another thread takes over a CPU, what was in progress is not known. */
static void pass_marks(struct vt_projector *projector, struct agenda *agenda, uint64_t position)
{
    const GArray *marks = agenda->course->marks;

    for (; agenda->mark < marks->len; agenda->mark++) {
        const struct vt_mark *mark = &g_array_index(marks, struct vt_mark, agenda->mark);

        if (mark->instruction > position)
            return;
        if (mark->kind == VT_MARK_GAP || mark->kind == VT_MARK_MISSING ||
            mark->kind == VT_MARK_THREAD)
            g_array_set_size(projector->thread->calls, 0);
    }
}

static void find_tokens(struct vt_projector *projector, const struct vt_course *course)
{
    struct agenda agenda = {course, vt_cursor(course->events->data, course->events->len)};
    uint64_t position = 0;

    agenda.has_event = vt_event_next(&agenda.events, &agenda.event);
    for (size_t i = 0; i < course->step_count; i++) {
        const struct vt_step *step = step_at(projector, course->steps[i]);

        if (!interprets(projector, step->id)) {
            position += step->instructions;
            continue;
        }
        pass_marks(projector, &agenda, position);

        uint32_t owners[VT_STEP_MAX_BLOCKS + 1] = {owner_now(projector, step->blocks[0])};

        for (unsigned j = 0; j < step->block_count; j++) {
            position += step->blocks[j]->instructions;
            catch_up(projector, &agenda, position);
            owners[j + 1] = cross(projector, step->blocks[j], step->blocks[j + 1]);
        }
        g_array_append_vals(projector->owners, owners, step->block_count + 1);
    }
}

static const struct vt_block *invent(struct vt_projector *projector, const struct vt_token *token,
                                     uint64_t offset, unsigned instructions, enum vt_insn_kind kind)
{
    uint64_t key = instructions << 16 | kind << 8 | token->doubtful;
    const struct vt_block *block = vt_dict_get(&projector->blocks, offset, key);

    if (block)
        return block;

    uint32_t index = vt_java_index_at(offset);
    bool direct = (kind == VT_INSN_BRANCH || kind == VT_INSN_JUMP) && token->method &&
                  token->method->bytecodes[index].target_count;

    block = vt_atlas_invent(
        projector->scout->atlas,
        (struct vt_block){projector->model->bytecodes, .offset = offset,
                          .target = direct
                                        ? vt_java_offset(token->method,
                                                         token->method->bytecodes[index].targets[0])
                                        : 0,
                          .instructions = instructions, .kind = kind,
                          .flags = token->doubtful || !token->method ? VT_INSN_DOUBTFUL : 0});
    return vt_dict_put(&projector->blocks, offset, key, block);
}

/*
 * A slot's first offset counts how often its bytecode ran, and its last has the bytecode's own kind
 * of branch. So a block may become as many as three. Returns their number.
 */
static unsigned project(struct vt_projector *projector, const struct vt_block *block,
                        struct vt_token *token, const struct vt_block *parts[3])
{
    const struct vt_java_method *method =
        token->method ?: projector->model->java->methods->pdata[0];
    bool fused = token->opcodes[1] != VT_NO_OPCODE && token->method, last = ends_bytecode(block);
    uint64_t slot =
        vt_java_offset(method, token->method ? token->index : (uint8_t)token->opcodes[0]);
    unsigned left = block->instructions - last, count = 0;

    if (fused && !token->used && left > 1) {
        parts[count++] = invent(projector, token, slot, 1, VT_INSN_PLAIN);
        left--;
    }
    slot += fused ? VT_SLOT_SIZE : 0;
    if (left)
        parts[count++] = invent(projector, token, slot + token->used, left,
                                calls_out(block) ? VT_INSN_CALL : VT_INSN_PLAIN);
    token->used = 1 + (token->used + left - 1) % (VT_SLOT_SIZE - 2 * VT_BLOCK_MAX_INSTRUCTIONS);
    if (last)
        parts[count++] = invent(projector, token, slot + VT_SLOT_SIZE - 1, 1,
                                vt_opcode_kind(code_of(block)->opcodes[0]));
    return count;
}

static void rewrite_step(struct vt_projector *projector, const struct vt_step *step,
                         const uint32_t *owners, const struct vt_block *ends[2])
{
    const struct vt_block *blocks[3 * (VT_STEP_MAX_BLOCKS + 1)];
    unsigned count = 0;

    for (unsigned i = 0; i < step->block_count; i++) {
        blocks[count] = step->blocks[i];
        count += owners[i] ? project(projector, step->blocks[i], token_at(projector, owners[i]),
                                     blocks + count)
                           : 1;
    }

    /* The next block has yet to run, and must not use up its slot. */
    struct vt_token next = *token_at(projector, owners[step->block_count]);

    blocks[count] = step->blocks[step->block_count];
    if (owners[step->block_count])
        project(projector, blocks[count], &next, blocks + count);
    for (unsigned i = 0; i < count; i++) {
        uint32_t id = vt_scout_edge(projector->scout, blocks[i], blocks[i + 1]);

        g_array_append_val(projector->steps, id);
    }
    ends[0] = blocks[0];
    ends[1] = blocks[count];
}

/* A mark that stops names the block after the step before it, and any other that of the step after.
 */
static void rewrite_marks(struct vt_course *course, guint *next, uint64_t position,
                          const struct vt_block *stopped_at, const struct vt_block *starts_at)
{
    for (; *next < course->marks->len; ++*next) {
        struct vt_mark *mark = &g_array_index(course->marks, struct vt_mark, *next);

        if (mark->instruction > position)
            return;
        if (mark->kind > VT_MARK_END || !has_token(mark->block))
            continue;

        bool stops = mark->kind == VT_MARK_STOP || mark->kind == VT_MARK_END;
        const struct vt_block *near = stops ? stopped_at : starts_at,
                              *far = stops ? starts_at : stopped_at;

        if (near && vt_file_is_bytecodes(near->file))
            mark->block = near;
        else if (far && vt_file_is_bytecodes(far->file))
            mark->block = far;
    }
}

static void rewrite(struct vt_projector *projector, struct vt_course *course)
{
    const uint32_t *owners = (const uint32_t *)projector->owners->data;
    const struct vt_block *stopped_at = NULL;
    uint64_t position = 0;
    guint mark = 0;

    g_array_set_size(projector->steps, 0);
    for (size_t i = 0; i < course->step_count; i++) {
        const struct vt_step *step = step_at(projector, course->steps[i]);
        const struct vt_block *ends[2] = {0};

        if (interprets(projector, step->id)) {
            rewrite_step(projector, step, owners, ends);
            owners += step->block_count + 1;
        } else {
            g_array_append_val(projector->steps, step->id);
        }
        rewrite_marks(course, &mark, position, stopped_at, ends[0]);
        stopped_at = ends[1];
        position += step->instructions;
    }
    rewrite_marks(course, &mark, UINT64_MAX, stopped_at, NULL);
    course->step_count = 0;
    memcpy(vt_course_reserve(course, projector->steps->len), projector->steps->data,
           projector->steps->len * sizeof(uint32_t));
    course->step_count = projector->steps->len;
}

void vt_projector_run(struct vt_projector *projector, struct vt_course *course)
{
    const struct vt_piece *piece = course->piece;

    g_array_set_size(projector->tokens, 1);
    g_array_set_size(projector->firsts, 0);
    g_array_set_size(projector->owners, 0);
    take_thread_up(projector, piece->stream->record.id,
                   !piece->starts_span && !piece->follows_hole);
    find_tokens(projector, course);
    for (guint i = 0; i < projector->firsts->len; i++)
        vt_automaton_solve(projector->automaton, token_at(projector, 0),
                           g_array_index(projector->firsts, uint32_t, i));
    if (projector->owners->len)
        rewrite(projector, course);
    put_thread_away(projector);
}
