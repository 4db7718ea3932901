/* Metric files, and the classes that a JVM's agent describes. */
#include "decoder/jvm/automaton.h"
#include "lib/metrics/places.h"
#include "tests/fuzz/fuzz.h"

static GPtrArray *images;

static void start_metrics(void)
{
    images = g_ptr_array_new();
    g_ptr_array_add(images, vt_image_open("fixtures/specimen-x86_64", NULL));
}

static void run_metrics(struct vt_cursor input)
{
    g_autoptr(vt_metric_program) program = vt_metric_program_new();
    g_autoptr(GError) error = NULL;

    if (vt_metric_program_add(program, "m.vtm", (const char *)input.at, vt_cursor_left(&input),
                              &error)) {
        g_autoptr(vt_places) places = vt_places_new(g_steal_pointer(&program), false);

        if (vt_places_bind(places, images, &error))
            return;
    }
    if (!error)
        vt_fuzz_fail("a metric file was refused with no message");
}

const struct vt_fuzz_target vt_metrics_target = {run_metrics, start_metrics};

/* The first part is the tail of a class's record. The second has the opcodes of one call. */
static void run_bytecode(struct vt_cursor input)
{
    const struct vt_java_class_record class = {{.pid = 1}, 0, UINT16_MAX};
    const struct vt_java_code_record code = {{.pid = 1}, .kind = VT_JAVA_UNLOADED};
    g_autoptr(GArray) records = g_array_new(FALSE, FALSE, sizeof(struct vt_record));
    g_autoptr(GArray) tokens = g_array_new(FALSE, TRUE, sizeof(struct vt_token));
    struct vt_cursor tail, opcodes;

    if (!vt_fuzz_part(&input, &tail) || !vt_fuzz_part(&input, &opcodes) ||
        !vt_cursor_left(&opcodes))
        return;
    g_array_append_vals(
        records,
        (struct vt_record[]){
            {VT_RECORD_JAVA_CLASS, vt_cursor(&class, sizeof(class)), tail},
            {VT_RECORD_JAVA_CODE, vt_cursor(&code, sizeof(code)), vt_cursor("", 0)}},
        2);
    g_array_set_size(tokens, 1);
    while (vt_cursor_left(&opcodes)) {
        unsigned opcode = vt_cursor_uint(&opcodes, 1), how = vt_cursor_uint(&opcodes, 1);
        struct vt_token token = {vt_cursor_left(&opcodes) ? tokens->len + 1 : 0,
                                 0,
                                 {(int16_t)(opcode % VT_OPCODES), VT_NO_OPCODE},
                                 how & 3,
                                 how & 4};

        g_array_append_val(tokens, token);
    }

    struct vt_java *java = vt_java_new(records);
    struct vt_automaton *automaton = vt_automaton_new(java);

    vt_automaton_solve(automaton, (struct vt_token *)tokens->data, 1);
    for (guint i = 1; i < tokens->len; i++) {
        const struct vt_token *token = &g_array_index(tokens, struct vt_token, i);

        if (token->method && token->method->bytecodes[token->index].opcode != token->opcodes[0])
            vt_fuzz_fail("an opcode was placed at another");
    }
    vt_automaton_free(automaton);
    vt_java_free(java);
}

const struct vt_fuzz_target vt_bytecode_target = {run_bytecode};
