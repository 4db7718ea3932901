#include "decoder/jvm/java.h"

#include "decoder/space.h"

static const char *keep(struct vt_java *java, char *text)
{
    g_autofree char *owned = text;

    return vt_arena_copy(&java->arena, owned, strlen(owned) + 1);
}

static struct vt_java_method *add_method(struct vt_java *java, struct vt_java_method method)
{
    struct vt_java_method *kept = vt_arena_copy(&java->arena, &method, sizeof(method));

    kept->number = java->methods->len;
    g_ptr_array_add(java->methods, kept);
    return kept;
}

static uint32_t hash_text(uint32_t hash, const char *text)
{
    return vt_java_hash(hash, text, strlen(text));
}

static void add_class(struct vt_java *java, const struct vt_record *record)
{
    struct vt_class_reader reader = vt_class_open(record);
    const char *slash = strrchr(reader.name, '/');
    struct vt_java_class *class = vt_arena_alloc(&java->arena, sizeof(*class));

    *class = (struct vt_java_class){
        *reader.source
            ? keep(java, g_strdup_printf("%.*s%s", slash ? (int)(slash + 1 - reader.name) : 0,
                                         reader.name, reader.source))
            : NULL,
        hash_text(VT_JAVA_HASH_START, reader.name), reader.callees};
    for (struct vt_class_method recorded; vt_class_next(&reader, &recorded);) {
        if (vt_dict_get(&java->by_id, recorded.entry.id, 0))
            continue;

        uint32_t hash =
            hash_text(hash_text(VT_JAVA_HASH_START, recorded.name), recorded.descriptor);
        struct vt_java_method *method = add_method(
            java,
            (struct vt_java_method){0, hash, keep(java, vt_class_method_name(&reader, &recorded)),
                                    class, recorded, vt_dict_get(&java->by_hash, hash, 0)});

        vt_dict_put(&java->by_id, recorded.entry.id, 0, method);
        if (method->namesake)
            vt_dict_slot(&java->by_hash, hash, 0)->value = method;
        else
            vt_dict_put(&java->by_hash, hash, 0, method);
        if (recorded.entry.address)
            g_array_append_vals(java->addresses,
                                (uint64_t[]){recorded.entry.address, (uintptr_t)method}, 1);
    }
}

static bool matches_any(const char *text, const char *const *globs)
{
    while (*globs && !g_pattern_match_simple(*globs, text))
        globs++;
    return *globs;
}

/* HotSpot rewrites bytecodes into quicker ones of its own, and fuses some pairs. */
static void classify_codelet(struct vt_java_code *code, const char *name)
{
    static const struct {
        const char *glob;
        enum vt_codelet codelet;
        const char *first, *second;
    } known[] = {
        {"method entry point (kind = zerolocals*", VT_CODELET_ENTRY},
        {"*return entry points", VT_CODELET_RETURN},
        {"deoptimization entry points", VT_CODELET_DEOPTIMISATION},
        {"safepoint entry points", VT_CODELET_SAFEPOINT},
        {"*exception*", VT_CODELET_EXCEPTION},
        {"*getfield", VT_CODELET_BYTECODE, "getfield"},
        {"*putfield", VT_CODELET_BYTECODE, "putfield"},
        {"*fast_aload_0", VT_CODELET_BYTECODE, "aload_0"},
        {"fast_?access_0", VT_CODELET_BYTECODE, "aload_0", "getfield"},
        {"*fast_iload", VT_CODELET_BYTECODE, "iload"},
        {"fast_iload2", VT_CODELET_BYTECODE, "iload", "iload"},
        {"fast_icaload", VT_CODELET_BYTECODE, "iload", "caload"},
        {"fast_*switch", VT_CODELET_BYTECODE, "lookupswitch"},
        {"fast_aldc", VT_CODELET_BYTECODE, "ldc"},
        {"fast_aldc_w", VT_CODELET_BYTECODE, "ldc_w"},
        {"fast_invokevfinal", VT_CODELET_BYTECODE, "invokevirtual"},
        {"invokehandle", VT_CODELET_BYTECODE, "invokevirtual"},
        {"return_register_finalizer", VT_CODELET_BYTECODE, "return"},
    };

    code->opcodes[0] = vt_opcode_named(name);
    code->codelet = code->opcodes[0] >= 0 ? VT_CODELET_BYTECODE : VT_CODELET_NONE;
    for (size_t i = 0; i < G_N_ELEMENTS(known) && !code->codelet; i++) {
        if (!g_pattern_match_simple(known[i].glob, name))
            continue;
        code->codelet = known[i].codelet;
        code->opcodes[0] = vt_opcode_named(known[i].first ?: "");
        code->opcodes[1] = vt_opcode_named(known[i].second ?: "");
    }
}

/* A method is announced a while after it first runs, but never before its place is free. */
static void add_code(struct vt_java *java, const struct vt_record *record, uint64_t *unloaded_ns)
{
    static const char *const passing[] = {
        "*dapter*",   "*table stub*",   "*table chunks*", "*nlineCache*",
        "*resolve_*", "*wrong_method*", "*ic_miss*",      NULL};
    g_autofree char *text = NULL;
    struct vt_java_code_record fixed;

    vt_record_fixed(record, &fixed, sizeof(fixed));

    struct vt_java_code code = {
        fixed.kind,   MIN(*unloaded_ns, fixed.stamp.time_ns), fixed.address, fixed.size, "[java]",
        record->tail, .opcodes = {VT_NO_OPCODE, VT_NO_OPCODE}};

    if (fixed.kind == VT_JAVA_UNLOADED) {
        *unloaded_ns = fixed.stamp.time_ns;
        return;
    }
    if (fixed.kind == VT_JAVA_COPY) {
        code.since_ns = fixed.stamp.time_ns;
    } else if (fixed.kind == VT_JAVA_COMPILED) {
        code.method = vt_dict_get(&java->by_id, fixed.method, 0);
    } else if (fixed.kind == VT_JAVA_CODELET) {
        classify_codelet(&code, text = vt_record_text(record));
        code.name = keep(java, g_strconcat("Interpreter: ", text, NULL));
    } else {
        /* An adapter's name ends in its signature. */
        text = vt_record_text(record);
        code.name = keep(java, g_strndup(text, strcspn(text, "(")));
        code.passes_on = matches_any(text, passing);
    }
    g_ptr_array_add(java->codes, vt_arena_copy(&java->arena, &code, sizeof(code)));
}

static void add_thread(struct vt_java *java, const struct vt_record *record)
{
    struct vt_java_thread_record fixed;

    vt_record_fixed(record, &fixed, sizeof(fixed));
    g_hash_table_insert(java->thread_names, GUINT_TO_POINTER(fixed.tid), vt_record_text(record));
}

struct vt_java *vt_java_new(const GArray *records)
{
    const struct vt_record *all = (const struct vt_record *)records->data;
    struct vt_java_stamp stamp = {0};
    uint64_t unloaded_ns = 0;

    for (guint i = 0; i < records->len && !stamp.pid; i++)
        if (all[i].kind == VT_RECORD_JAVA_CODE)
            vt_record_fixed(&all[i], &stamp, sizeof(stamp));
    if (!stamp.pid)
        return NULL;

    struct vt_java *java = g_new(struct vt_java, 1);

    *java = (struct vt_java){stamp.pid,
                             NULL,
                             g_ptr_array_new(),
                             g_ptr_array_new(),
                             g_array_new(FALSE, FALSE, 2 * sizeof(uint64_t)),
                             g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    add_method(java, (struct vt_java_method){
                         .name = "[interpreted]",
                         .class = vt_arena_alloc(&java->arena, sizeof(struct vt_java_class))});
    for (guint i = 0; i < records->len; i++)
        if (all[i].kind == VT_RECORD_JAVA_CLASS)
            add_class(java, &all[i]);
    for (guint i = 0; i < records->len; i++) {
        if (all[i].kind == VT_RECORD_JAVA_CODE)
            add_code(java, &all[i], &unloaded_ns);
        else if (all[i].kind == VT_RECORD_JAVA_THREAD)
            add_thread(java, &all[i]);
    }
    g_array_sort(java->addresses, vt_compare_keys);
    return java;
}

void vt_java_free(struct vt_java *java)
{
    for (guint i = 0; i < java->codes->len; i++)
        g_clear_pointer(&((struct vt_java_code *)java->codes->pdata[i])->places, g_array_unref);
    g_ptr_array_unref(java->methods);
    g_ptr_array_unref(java->codes);
    g_array_unref(java->addresses);
    g_hash_table_unref(java->thread_names);
    vt_dict_clear(&java->by_id);
    vt_dict_clear(&java->by_hash);
    vt_arena_clear(&java->arena);
    g_free(java);
}

struct vt_java_code *vt_java_code_at(const struct vt_file *file, uint64_t address)
{
    uint64_t end;
    const struct vt_symbol *symbol =
        file->java && file->space ? vt_space_symbol(file->space, address, file->code.time_ns, &end)
                                  : NULL;

    return symbol ? symbol->java : NULL;
}

bool vt_java_is_call_stub(const struct vt_java_code *code, const struct vt_file *file,
                          uint64_t address)
{
    enum {
        MOVE_SIZE = 10
    }; /* mov rbx, METHOD; and then a jump */
    size_t size = MOVE_SIZE + 1;
    const uint8_t *bytes = code && code->method ? vt_file_code(file, address, &size) : NULL;

    return bytes && size > MOVE_SIZE && !memcmp(bytes, "\x48\xbb", 2) && bytes[MOVE_SIZE] == 0xe9;
}

const GArray *vt_java_places(struct vt_java_code *code)
{
    struct vt_cursor tail = code->tail;

    if (code->places)
        return code->places;
    code->places = g_array_new(FALSE, FALSE, sizeof(struct vt_java_place));
    for (struct vt_java_place_entry entry;
         code->method && vt_cursor_read(&tail, &entry, sizeof(entry));) {
        struct vt_java_place place = {
            code->address + entry.end,
            vt_cursor_slice(&tail, entry.depth * sizeof(struct vt_java_frame_entry))};

        g_array_append_val(code->places, place);
    }
    g_array_sort(code->places, vt_compare_keys);
    return code->places;
}

guint vt_java_place_at(struct vt_java_code *code, uint64_t address)
{
    return vt_count_up_to(vt_java_places(code), address);
}

struct vt_java_method *vt_java_next_frame(struct vt_java *java, struct vt_cursor *frames,
                                          int *index)
{
    struct vt_java_frame_entry entry;

    if (!vt_cursor_read(frames, &entry, sizeof(entry)))
        return NULL;

    struct vt_java_method *method =
        vt_dict_get(&java->by_id, entry.method, 0) ?: java->methods->pdata[0];

    *index = vt_java_index(java, method, entry.bci);
    return method;
}

static struct vt_source_frame frame_of(const struct vt_java_method *method, int index)
{
    uint32_t first_line = method->count ? method->bytecodes->line : 0;

    return (struct vt_source_frame){method->name,
                                    method->name,
                                    method->class->source,
                                    (uint32_t)index < method->count ? method->bytecodes[index].line
                                                                    : first_line,
                                    0,
                                    first_line};
}

/* Returns how many frames there are, of which it keeps the innermost or the outermost. */
static size_t locate(const struct vt_file *file, uint64_t offset, struct vt_line *line,
                     struct vt_source_frame *frames, size_t capacity, bool innermost)
{
    struct vt_java *java = file->java;
    struct vt_java_code *code = vt_java_code_at(file, offset);
    size_t count = 0;
    int index = -1;

    if (vt_file_is_bytecodes(file)) {
        line->start = offset - offset % VT_SLOT_SIZE;
        line->end = line->start + VT_SLOT_SIZE;
        *frames = frame_of(vt_java_decode(java, vt_java_method_at(java, offset)),
                           (int)vt_java_index_at(offset));
        return 1;
    }
    if (!code || !code->method)
        return 0;

    guint at = vt_java_place_at(code, offset);
    const struct vt_java_place *places = (const struct vt_java_place *)code->places->data;
    bool past = at == code->places->len;
    struct vt_cursor rest = past ? vt_cursor("", 0) : places[at].frames;
    size_t depth = vt_cursor_left(&rest) / sizeof(struct vt_java_frame_entry);

    line->start = at ? places[at - 1].end : code->address;
    line->end = past ? code->address + code->size : places[at].end;
    vt_cursor_take(
        &rest, innermost ? 0 : (depth - MIN(depth, capacity)) * sizeof(struct vt_java_frame_entry));
    for (struct vt_java_method *method;
         count < capacity && (method = vt_java_next_frame(java, &rest, &index));)
        frames[count++] = frame_of(method, index);
    if (!count)
        frames[count++] = (struct vt_source_frame){code->method->name, code->method->name,
                                                   code->method->class->source};
    return count;
}

bool vt_java_line(const struct vt_file *file, uint64_t offset, struct vt_line *line)
{
    struct vt_source_frame frame;

    if (!locate(file, offset, line, &frame, 1, true) || !frame.file)
        return false;
    line->file = frame.file;
    line->line = frame.line;
    return true;
}

size_t vt_java_frames(const struct vt_file *file, uint64_t offset, struct vt_source_frame *frames,
                      size_t capacity)
{
    return locate(file, offset, &(struct vt_line){0}, frames, capacity, false);
}
