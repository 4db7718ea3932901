/* The variables at a point, and the choice between what DWARF says of them and what the ABI does.
 */
#include "lib/image/headers.h"
#include "lib/probe/abi.h"
#include "lib/probe/location.h"
#include "lib/probe/point.h"
#include "lib/probe/scan.h"

#define UNTYPED_ARGUMENTS 12

/* The real function around a point. */
struct subject {
    struct vt_dwarf *dwarf;
    struct vt_position position;
    const struct vt_function *function;
    Dwarf_Die die;
    Dwarf_Die *unit;
    struct vt_abi abi;
    bool by_gcc;
    bool optimised; /* by LLVM, or possibly so */
    bool clone;     /* the compiler says that it has changed the signature */
};

/* A parameter or variable as its function declares it, and as one instance of that has it. */
struct declared {
    Dwarf_Die declaration;
    Dwarf_Die instance; /* its addr is NULL if the instance has none */
    struct vt_location_facts facts;
};

static void add_children(GArray *dies, Dwarf_Die *scope, int wanted)
{
    VT_FOR_EACH_CHILD(child, scope)
    {
        if (dwarf_tag(&child) == wanted)
            g_array_append_val(dies, child);
        if (dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack)
            continue;
        VT_FOR_EACH_CHILD(packed, &child)
        {
            if (dwarf_tag(&packed) == wanted)
                g_array_append_val(dies, packed);
        }
    }
}

static Dwarf_Die origin_of(Dwarf_Die die)
{
    Dwarf_Die origin;

    for (int i = 0; i < 4 && dwarf_hasattr(&die, DW_AT_abstract_origin) &&
                    vt_die_reference(&die, DW_AT_abstract_origin, &origin);
         i++)
        die = origin;
    return die;
}

/* An optimised instance lists them in any order and may leave some out, so go by the origin. */
static GArray *list_declared(Dwarf_Die *scope, int tag)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct declared));
    g_autoptr(GArray) declarations = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    g_autoptr(GArray) instances = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    Dwarf_Die origin = origin_of(*scope);

    add_children(declarations, &origin, tag);
    add_children(instances, scope, tag);
    for (guint i = 0; i < declarations->len; i++) {
        struct declared declared = {g_array_index(declarations, Dwarf_Die, i)};

        for (guint j = 0; j < instances->len && !declared.instance.addr; j++) {
            if (origin_of(g_array_index(instances, Dwarf_Die, j)).addr ==
                declared.declaration.addr) {
                declared.instance = g_array_index(instances, Dwarf_Die, j);
                g_array_remove_index(instances, j);
            }
        }
        /* GCC declares a constructor with hidden parameters that only some variants take. */
        if (declared.instance.addr ||
            !g_str_has_prefix(dwarf_diename(&declared.declaration) ?: "", "__") ||
            !vt_die_flag(&declared.declaration, DW_AT_artificial))
            g_array_append_val(list, declared);
    }
    /* Go's origins leave out what has no name. */
    for (guint j = 0; j < instances->len; j++) {
        struct declared extra = {g_array_index(instances, Dwarf_Die, j),
                                 g_array_index(instances, Dwarf_Die, j)};

        g_array_append_val(list, extra);
    }
    return list;
}

struct vt_variable vt_variable_of(Dwarf_Die *die)
{
    struct vt_variable variable = {
        .name = dwarf_diename(die), .die = *die, .raw_type = VT_FIELD_WORD, .raw_size = 8};

    variable.typed = vt_type_of(die, &variable.type);
    variable.result = vt_die_flag(die, DW_AT_variable_parameter);
    return variable;
}

static struct vt_place locate(const struct subject *subject, struct declared *declared)
{
    return vt_locate(&subject->position,
                     declared->instance.addr ? &declared->instance : &declared->declaration,
                     &declared->facts);
}

static void add_located(const struct subject *subject, Dwarf_Die *scope, int tag, GArray *variables)
{
    g_autoptr(GArray) list = list_declared(scope, tag);
    unsigned number = 0;

    for (guint i = 0; i < list->len; i++) {
        struct declared *declared = &g_array_index(list, struct declared, i);
        struct vt_variable variable = vt_variable_of(&declared->declaration);

        if (vt_die_flag(&declared->declaration, DW_AT_declaration))
            continue;
        variable.number = tag == DW_TAG_formal_parameter && !variable.result ? ++number : 0;
        variable.result = false;
        variable.place = locate(subject, declared);
        g_array_append_val(variables, variable);
    }
}

/* A location for the whole function is one for after the prologue, unless the caller put it there.
 */
static struct vt_place entry_place(const struct subject *subject, struct declared *declared)
{
    struct vt_place place = locate(subject, declared);

    for (unsigned i = 0; i < place.count && !declared->facts.listed; i++) {
        const struct vt_fragment *fragment = &place.fragments[i];
        bool given = fragment->in_memory ? subject->abi.convention != VT_CONVENTION_GO
                                         : vt_abi_passes_in(&subject->abi, fragment->term.base);

        if (fragment->term.base < VT_BASE_ZERO && !given)
            return vt_place_nowhere(NULL);
    }
    return place;
}

/* Whether DWARF has the start of an argument in another register than the ABI does. */
static bool contradicts(const struct vt_place *stated, const struct vt_place *expected)
{
    const struct vt_fragment *a = &stated->fragments[0];
    const struct vt_fragment *b = &expected->fragments[0];

    return stated->count && expected->count && !a->in_memory && a->term.base < VT_BASE_ZERO &&
           !a->term.loads && a->offset == b->offset &&
           (b->in_memory || a->term.base != b->term.base);
}

static Dwarf_Die *type_or_null(struct vt_variable *variable)
{
    return variable->typed ? &variable->type : NULL;
}

static struct vt_variable result_of(struct subject *subject)
{
    struct vt_variable result = vt_variable_of(&subject->die);

    result.name = "return";
    result.result = true;
    if (result.typed)
        result.place = vt_abi_result(&subject->abi, &result.type);
    return result;
}

static bool has_frame_pointer(Dwarf_Die function)
{
    Dwarf_Attribute base;
    Dwarf_Op *ops;
    size_t count;

    return !dwarf_getlocation(dwarf_attr(&function, DW_AT_frame_base, &base), &ops, &count) &&
           count && ops->atom == DW_OP_reg6;
}

/*
 * The parts of @expected that hold what the source passed. LLVM's callers do not bother to pass
 * what the function never reads, even though it keeps its place.
 */
static struct vt_place parts_in_use(const struct subject *subject,
                                    const struct vt_location_facts *facts,
                                    const struct vt_place *expected, int64_t size)
{
    struct vt_place used = {.why = expected->why};

    for (const struct vt_fragment *part = expected->fragments;
         part < expected->fragments + expected->count; part++) {
        bool in_use =
            part->in_memory
                ? facts->in_slot &&
                      vt_scan_uses_slot(subject->dwarf->image, subject->function,
                                        has_frame_pointer(subject->die), facts->slot, size)
                : facts->registers >> part->term.base & 1 ||
                      (facts->in_slot &&
                       (!subject->function->local ||
                        vt_scan_reads_register(subject->dwarf->image, subject->function,
                                               part->term.base)));

        if (in_use)
            used.fragments[used.count++] = *part;
    }
    return used;
}

/*
 * Adds the arguments, and for Go the results. Only GCC and Go always show that they have changed a
 * signature: in LLVM's code the sign of it is an argument that has no location.
 */
static void add_parameters(struct subject *subject, GArray *variables)
{
    g_autoptr(GArray) list = list_declared(&subject->die, DW_TAG_formal_parameter);
    g_autofree struct vt_place *expected = g_new(struct vt_place, list->len);
    bool go = subject->abi.convention == VT_CONVENTION_GO;
    bool declares_changes = go || subject->by_gcc;
    bool conforms = !subject->clone;
    bool in_results = false;
    guint first = variables->len;

    if (!go)
        result_of(subject);
    for (guint i = 0; i < list->len; i++) {
        struct declared *declared = &g_array_index(list, struct declared, i);
        struct vt_variable variable = vt_variable_of(&declared->declaration);

        variable.result &= go;
        if (variable.result && !in_results)
            vt_abi_begin_results(&subject->abi);
        in_results |= variable.result;
        subject->abi.lost |= !variable.typed || (in_results && !variable.result);
        expected[i] = vt_abi_argument(&subject->abi, type_or_null(&variable));
        if (!variable.result) {
            variable.number = i + 1;
            variable.place = entry_place(subject, declared);
        }
        conforms &= !contradicts(&variable.place, &expected[i]) &&
                    (declares_changes || (declared->instance.addr &&
                                          dwarf_hasattr(&declared->instance, DW_AT_location)));
        if (subject->optimised && variable.typed) {
            unsigned parts = expected[i].count;

            expected[i] =
                parts_in_use(subject, &declared->facts, &expected[i], vt_type_size(&variable.type));
            /* In a private function, an unused part does not even keep its place. */
            conforms &= expected[i].count == parts || !subject->function->local;
        }
        g_array_append_val(variables, variable);
    }
    for (guint i = 0; conforms && i < list->len; i++) {
        struct vt_variable *variable = &g_array_index(variables, struct vt_variable, first + i);
        struct vt_place *place = &variable->place;

        if (expected[i].count ? declares_changes || place->why || !place->count
                              : !place->count && !place->why)
            *place = expected[i];
    }
}

static bool has_result(struct vt_image *image, uint64_t file_offset, bool floating)
{
    VT_LOCKED_DWARF(dwarf, image);
    g_autoptr(GArray) scopes = vt_dwarf_scopes(dwarf, vt_image_link_address(image, file_offset));
    Dwarf_Die type;

    return scopes->len && vt_type_of((Dwarf_Die *)scopes->data, &type) &&
           (vt_type_scalar(&type) == VT_FIELD_FLOAT) == floating;
}

/* An optimiser drops a private function's result if no caller reads it, and DWARF does not say. */
static bool result_may_be_dropped(struct subject *subject, struct vt_variable *result)
{
    const struct vt_place *place = &result->place;
    bool at_risk = subject->clone || (subject->optimised && subject->function->local);
    struct vt_result_use use = {0};
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    uint64_t from;

    if (!at_risk || !place->count)
        return false;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(subject->unit, at, &base, &start, &end)) > 0;) {
        if (start > 1 && vt_image_file_offset(subject->dwarf->image, start, &from))
            vt_scan_result_use(subject->dwarf->image, subject->function,
                               place->fragments[0].term.base > 16, from, from + (end - start),
                               has_result, &use);
    }
    /* LLVM also drops the members that no caller reads, and moves the others up. */
    if (subject->optimised && vt_type_is_record(&result->type))
        use.used = false;
    return (use.callers || subject->clone) && !use.used;
}

static void add_results(struct subject *subject, GArray *variables)
{
    if (subject->abi.convention != VT_CONVENTION_GO) {
        struct vt_variable result = result_of(subject);

        if (result_may_be_dropped(subject, &result))
            result.place = vt_place_nowhere(
                "not certain to be returned, as the optimiser can see every caller");
        if (result.typed)
            g_array_append_val(variables, result);
        return;
    }
    subject->position.file_offset = subject->function->entry;
    subject->position.at_entry = true;
    add_parameters(subject, variables);
}

static void keep_only(GArray *variables, bool results)
{
    for (guint i = variables->len; i--;) {
        if (g_array_index(variables, struct vt_variable, i).result != results)
            g_array_remove_index(variables, i);
    }
}

static void add_untyped(struct subject *subject, enum vt_site_kind kind, GArray *variables)
{
    struct vt_variable variable = {.raw_type = VT_FIELD_WORD, .raw_size = 8};

    if (kind == VT_SITE_RETURN) {
        variable.name = "return";
        variable.result = true;
        variable.place = vt_abi_result(&subject->abi, NULL);
        g_array_append_val(variables, variable);
    }
    while (kind == VT_SITE_ENTRY && variable.number++ < UNTYPED_ARGUMENTS) {
        variable.place = vt_abi_argument(&subject->abi, NULL);
        g_array_append_val(variables, variable);
    }
}

static void add_in_scope(struct subject *subject, GArray *scopes, const struct vt_point *point,
                         GArray *variables)
{
    guint depth = scopes->len;

    while (depth && g_array_index(scopes, Dwarf_Die, depth - 1).addr != point->block.addr)
        depth--;
    while (depth--) {
        Dwarf_Die *scope = &g_array_index(scopes, Dwarf_Die, depth);

        add_located(subject, scope, DW_TAG_variable, variables);
        if (!depth && subject->position.at_entry)
            add_parameters(subject, variables);
        else
            add_located(subject, scope, DW_TAG_formal_parameter, variables);
        if (dwarf_tag(scope) != DW_TAG_lexical_block)
            break;
    }
    keep_only(variables, false);
}

static enum vt_convention convention_of(struct vt_image *image, Dwarf_Die *unit)
{
    int language = unit ? vt_unit_language(unit) : -1;

    if (language == DW_LANG_Go || (!unit && vt_image_section(image, ".gopclntab")))
        return VT_CONVENTION_GO;
    return language == DW_LANG_Rust ? VT_CONVENTION_RUST : VT_CONVENTION_C;
}

static void describe_subject(struct subject *subject, const struct vt_point *point)
{
    struct vt_image *image = subject->dwarf->image;
    Dwarf_Attribute producer;

    subject->function = vt_image_function_at(image, point->file_offset).function;
    subject->unit =
        vt_dwarf_unit_at(subject->dwarf, vt_image_link_address(image, point->file_offset));
    subject->abi = vt_abi(vt_image_arch(image), convention_of(image, subject->unit));
    subject->position = (struct vt_position){image, point->file_offset, point->view, &subject->die};
    subject->by_gcc = g_str_has_prefix(
        dwarf_formstring(dwarf_attr(subject->unit, DW_AT_producer, &producer)) ?: "", "GNU ");
    if (subject->function) {
        const char *symbol = vt_image_function_symbol(image, subject->function);

        subject->clone = subject->abi.convention != VT_CONVENTION_GO &&
                         (strstr(symbol, ".isra") || strstr(symbol, ".constprop") ||
                          strstr(symbol, ".part") || strstr(symbol, ".specialized"));
        subject->position.at_entry = subject->function->entry == point->file_offset;
    }
}

GArray *vt_point_variables(struct vt_dwarf *dwarf, const struct vt_point *point)
{
    GArray *variables = g_array_new(FALSE, FALSE, sizeof(struct vt_variable));
    struct subject subject = {.dwarf = dwarf};

    if (point->arguments) {
        vt_usdt_variables(vt_image_arch(dwarf->image), point->arguments, variables);
        return variables;
    }
    describe_subject(&subject, point);

    g_autoptr(GArray) scopes =
        vt_dwarf_scopes(dwarf, vt_image_link_address(dwarf->image, point->file_offset));

    if (!subject.function || !scopes->len ||
        vt_unit_language(subject.unit) == DW_LANG_Mips_Assembler) {
        add_untyped(&subject, point->kind, variables);
        return variables;
    }
    subject.die = g_array_index(scopes, Dwarf_Die, 0);
    subject.optimised = !subject.by_gcc && (dwarf_hasattr(&subject.die, DW_AT_call_all_calls) ||
                                            dwarf_hasattr(&subject.die, DW_AT_GNU_all_call_sites) ||
                                            subject.abi.convention == VT_CONVENTION_RUST);
    if (point->copy.addr) {
        Dwarf_Die copy = point->copy;

        add_located(&subject, &copy, DW_TAG_formal_parameter, variables);
    } else if (point->kind == VT_SITE_INSIDE) {
        add_in_scope(&subject, scopes, point, variables);
    } else {
        (point->kind == VT_SITE_ENTRY ? add_parameters : add_results)(&subject, variables);
        keep_only(variables, point->kind == VT_SITE_RETURN);
    }
    return variables;
}
