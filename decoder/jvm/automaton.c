#include "decoder/jvm/automaton.h"

#define MAX_STATES (1 << 22)
#define NONE UINT32_MAX

struct state {
    struct vt_java_method *method;
    uint32_t from; /* the state before, or NONE */
    uint32_t token;
    uint16_t index;
    bool merged; /* another led here too */
};

struct vt_automaton {
    struct vt_java *java;
    GArray *states;
    uint32_t live;               /* those from here on are the last token's */
    GArray *entries[VT_OPCODES]; /* struct state: each method that starts with the opcode */
    GArray *anywhere[VT_OPCODES];

    struct vt_token *tokens;
    uint32_t token;
    uint32_t layer; /* where its states start */
};

struct vt_automaton *vt_automaton_new(struct vt_java *java)
{
    return g_memdup2(&(struct vt_automaton){java, g_array_new(FALSE, FALSE, sizeof(struct state))},
                     sizeof(struct vt_automaton));
}

void vt_automaton_free(struct vt_automaton *automaton)
{
    for (size_t i = 0; i < VT_OPCODES; i++) {
        g_clear_pointer(&automaton->entries[i], g_array_unref);
        g_clear_pointer(&automaton->anywhere[i], g_array_unref);
    }
    g_array_unref(automaton->states);
    g_free(automaton);
}

static struct state *state_at(const struct vt_automaton *automaton, uint32_t index)
{
    return &g_array_index(automaton->states, struct state, index);
}

static bool fits(const struct vt_token *token, const struct vt_java_method *method, uint32_t index)
{
    return index < method->count && method->bytecodes[index].opcode == token->opcodes[0] &&
           (token->opcodes[1] == VT_NO_OPCODE ||
            (index + 1 < method->count &&
             method->bytecodes[index + 1].opcode == token->opcodes[1]));
}

/* States of one method are side by side, so only the last few can be the same. */
static void offer(struct vt_automaton *automaton, struct vt_java_method *method, uint32_t index,
                  uint32_t from)
{
    if (!fits(&automaton->tokens[automaton->token], vt_java_decode(automaton->java, method), index))
        return;
    for (uint32_t i = automaton->states->len;
         i-- > automaton->layer && state_at(automaton, i)->method == method;) {
        if (state_at(automaton, i)->index == index) {
            state_at(automaton, i)->merged |= state_at(automaton, i)->from != from;
            return;
        }
    }
    g_array_append_vals(automaton->states, &(struct state){method, from, automaton->token, index},
                        1);
}

static void follow(struct vt_automaton *automaton, uint32_t from)
{
    struct state state = *state_at(automaton, from);
    const struct vt_token *before = &automaton->tokens[state.token];
    uint32_t last = state.index + (before->opcodes[1] != VT_NO_OPCODE);
    const struct vt_bytecode *bytecode = &state.method->bytecodes[last];
    bool branches = bytecode->kind == VT_INSN_BRANCH;

    if (automaton->tokens[automaton->token].arrival == VT_ARRIVES_AT_HANDLER) {
        for (uint32_t i = 0; i < state.method->count; i++)
            if (state.method->bytecodes[i].catches)
                offer(automaton, state.method, i, from);
        return;
    }
    if (bytecode->kind == VT_INSN_PLAIN || bytecode->kind == VT_INSN_INDIRECT_CALL ||
        (branches && !before->taken))
        offer(automaton, state.method, last + 1, from);
    for (unsigned i = 0; i < bytecode->target_count && (!branches || before->taken); i++)
        offer(automaton, state.method, bytecode->targets[i], from);
}

/* Settles the tokens so far by way of state @chosen. Where others were live, that is a guess. */
static void commit(struct vt_automaton *automaton, uint32_t chosen, bool guessed)
{
    for (uint32_t at = chosen; at != NONE; at = state_at(automaton, at)->from) {
        const struct state *state = state_at(automaton, at);
        struct vt_token *token = &automaton->tokens[state->token];

        /* Only the first can have been settled already. */
        if (state->from == NONE && token->solved)
            break;
        token->method = state->method;
        token->index = state->index;
        token->doubtful = guessed;
        token->solved = true;
        guessed |= state->merged;
    }
}

/* Makes the state of a settled token the only one. */
static void restart_at(struct vt_automaton *automaton, uint32_t index)
{
    const struct vt_token *token = &automaton->tokens[index];

    g_array_set_size(automaton->states, token->method ? 1 : 0);
    if (token->method)
        *state_at(automaton, 0) = (struct state){token->method, NONE, index, token->index};
    automaton->live = 0;
}

static void give_up(struct vt_automaton *automaton)
{
    if (automaton->layer > automaton->live)
        commit(automaton, automaton->live, automaton->layer - automaton->live > 1);
    g_array_set_size(automaton->states, 0);
    automaton->live = automaton->layer = 0;
}

static void offer_all(struct vt_automaton *automaton, bool only_entries)
{
    const GPtrArray *methods = automaton->java->methods;
    const struct vt_token *token = &automaton->tokens[automaton->token];
    GArray **list = (only_entries ? automaton->entries : automaton->anywhere) + token->opcodes[0];

    if (!*list) {
        *list = g_array_new(FALSE, FALSE, sizeof(struct state));
        /* Classes that were loaded later are likelier to be the program's own. */
        for (guint i = methods->len; --i;) {
            struct vt_java_method *method = vt_java_decode(automaton->java, methods->pdata[i]);

            for (uint32_t j = 0; j < (only_entries ? MIN(method->count, 1) : method->count); j++)
                if (method->bytecodes[j].opcode == token->opcodes[0])
                    g_array_append_vals(*list, &(struct state){method, NONE, 0, j}, 1);
        }
    }
    for (guint i = 0; i < (*list)->len; i++) {
        struct state state = g_array_index(*list, struct state, i);

        state.token = automaton->token;
        if (fits(token, state.method, state.index))
            g_array_append_val(automaton->states, state);
    }
}

/* The methods of the name that the caller invoked: first that of the class that it named. */
static void offer_callees(struct vt_automaton *automaton, const struct vt_token *caller)
{
    struct vt_java_callee callee;

    if (!caller->method || !vt_java_callee(caller->method, caller->index, &callee))
        return;

    bool bound =
        caller->opcodes[0] == VT_BC_INVOKESTATIC || caller->opcodes[0] == VT_BC_INVOKESPECIAL;

    for (int exact = 1; exact >= 0 && !(bound && automaton->states->len); exact--)
        for (struct vt_java_method *method =
                 vt_dict_get(&automaton->java->by_hash, callee.method_hash, 0);
             method; method = method->namesake)
            if ((method->class->hash == callee.class_hash) == exact)
                offer(automaton, method, 0, NONE);
}

static bool take_anchor(struct vt_automaton *automaton)
{
    const struct vt_token *token = &automaton->tokens[automaton->token];
    int index;
    struct vt_java_method *method = vt_java_find_bytecode(automaton->java, token->anchor, &index);

    if (!method || !fits(token, method, index))
        return false;
    for (uint32_t i = automaton->layer; i < automaton->states->len; i++) {
        if (state_at(automaton, i)->method == method && state_at(automaton, i)->index == index) {
            *state_at(automaton, automaton->layer) = *state_at(automaton, i);
            g_array_set_size(automaton->states, automaton->layer + 1);
            return true;
        }
    }
    give_up(automaton);
    offer(automaton, method, index, NONE);
    return true;
}

/* Returns false if no state led to the token. */
static bool step(struct vt_automaton *automaton, bool by_name)
{
    const struct vt_token *token = &automaton->tokens[automaton->token];
    bool entered = token->arrival == VT_ARRIVES_AT_ENTRY;

    automaton->layer = automaton->states->len;
    for (uint32_t i = automaton->live; i < automaton->layer; i++)
        follow(automaton, i);
    if ((token->anchor && take_anchor(automaton)) || automaton->states->len > automaton->layer)
        return true;
    give_up(automaton);
    if (entered && by_name && token->caller)
        offer_callees(automaton, &automaton->tokens[token->caller]);
    if (!automaton->states->len)
        offer_all(automaton, entered);
    return entered;
}

/* Returns false if it was misled by the name of the callee. */
static bool solve(struct vt_automaton *automaton, uint32_t first, bool by_name)
{
    struct vt_token *tokens = automaton->tokens;
    uint32_t last = 0;

    g_array_set_size(automaton->states, automaton->live = 0);
    for (uint32_t at = first; at && tokens[at].opcodes[0] != VT_NO_OPCODE;
         at = tokens[last = at].next) {
        automaton->token = at;
        if (tokens[at].solved && by_name) {
            restart_at(automaton, at);
            continue;
        }
        tokens[at].solved = false;
        if (!step(automaton, by_name) && by_name && tokens[first].caller && !tokens[first].anchor)
            return false;
        automaton->live = automaton->layer;

        uint32_t count = automaton->states->len - automaton->live;

        if (count == 1 || automaton->states->len > MAX_STATES) {
            commit(automaton, automaton->live, count > 1);
            restart_at(automaton, at);
        }
    }
    automaton->layer = automaton->states->len;
    give_up(automaton);

    /* The piece ended on the way to a bytecode, which is at least in the same method. */
    struct vt_token *open = last && tokens[last].next ? &tokens[tokens[last].next] : NULL;

    if (open && tokens[last].method) {
        open->method = tokens[last].method;
        open->index = MIN(tokens[last].index + 1U, open->method->count - 1);
    }
    return true;
}

void vt_automaton_solve(struct vt_automaton *automaton, struct vt_token *tokens, uint32_t first)
{
    automaton->tokens = tokens;
    if (!solve(automaton, first, true))
        solve(automaton, first, false);
}
