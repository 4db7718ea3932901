#include "lib/probe/planner.h"

#include "lib/image/cfi.h"

#define DEFAULT_STRING 64
#define MAX_ELEMENTS 8
#define MAX_NESTING 8
#define MAX_FIELDS 64
#define FULL "past what one probe can read"

char *vt_variable_name(const GArray *variables, const struct vt_variable *variable)
{
    guint index = variable - (const struct vt_variable *)variables->data;

    if (variable->result && variables->len == 1)
        return g_strdup("return");
    /* Go numbers those without a name as ~r0 and ~p0. */
    if (variable->name && *variable->name != '~' && strcmp(variable->name, "_"))
        return g_strdup(variable->name);
    return variable->result ? g_strdup_printf("return%u", index + 1)
                            : g_strdup_printf("arg%u", variable->number);
}

static bool has_room(const struct vt_plan *plan, unsigned operands, unsigned bytes)
{
    return plan->operand_count + operands <= VT_PLAN_MAX_OPERANDS &&
           plan->sample_size + bytes <= VT_PLAN_MAX_BYTES;
}

/* Makes it @field's operand: the @size bytes at @term, or else the low bytes of @term. */
static struct vt_operand *add_operand(struct vt_plan *plan, struct vt_field *field,
                                      const struct vt_term *term, bool in_memory, unsigned size)
{
    struct vt_operand *operand = &plan->operands[plan->operand_count];

    *operand = (struct vt_operand){
        .base = term->base,
        .loads = term->loads + in_memory,
        .size = size,
        .sample_offset = plan->sample_size,
    };
    memcpy(operand->offsets, term->offsets, sizeof(operand->offsets));
    field->operand = plan->operand_count++;
    field->bit_offset = plan->sample_size * 8;
    plan->sample_size += size;
    return operand;
}

/* Plans the reading of field->bit_size bits. Returns why it cannot, or NULL. */
static const char *read_bits(struct vt_plan *plan, struct vt_field *field,
                             const struct vt_object *object)
{
    uint64_t skipped;
    const struct vt_fragment *fragment = vt_object_fragment(object, field->bit_size, &skipped);

    if (!fragment)
        return vt_object_why(object);

    struct vt_term term = fragment->term;
    bool in_memory = fragment->in_memory;

    if (!in_memory && term.loads) {
        if (term.offsets[term.loads--])
            return "computed by an expression that a probe cannot run";
        in_memory = true;
    }
    if (in_memory) {
        vt_term_add(&term, (int64_t)(skipped / 8));
        skipped %= 8;
    }

    unsigned size = (skipped + field->bit_size + 7) / 8;

    if (!in_memory)
        size = size > 4 ? 8 : size > 2 ? 4 : size;
    if (!has_room(plan, 1, size))
        return FULL;
    add_operand(plan, field, &term, in_memory, size);
    field->bit_offset += skipped;
    return NULL;
}

/* NULL if the site has that field already. */
static struct vt_field *new_field(struct vt_planner *planner, const char *name,
                                  enum vt_field_type type)
{
    GArray *fields = planner->site->fields;

    if (vt_site_find_field(planner->site, planner->scope, name) || fields->len >= MAX_FIELDS)
        return NULL;

    struct vt_field field = {
        .scope = g_strdup(planner->scope), .name = g_strdup(name), .type = type};

    g_array_append_val(fields, field);
    return vt_site_field(planner->site, fields->len - 1);
}

static enum vt_field_type scalar_type(struct vt_object object)
{
    return object.whole.typed ? vt_type_scalar(&object.whole.type) : object.whole.raw_type;
}

/* @type and @size override those of @object, unless they are 0. */
static void add_scalar(struct vt_planner *planner, const char *name, struct vt_object object,
                       enum vt_field_type type, unsigned size)
{
    enum vt_field_type own_type = scalar_type(object);
    struct vt_field *field = new_field(planner, name, type ?: own_type ?: VT_FIELD_UNSIGNED);
    uint64_t own_size = own_type == VT_FIELD_POINTER ? 8
                        : object.whole.typed         ? (uint64_t)vt_type_size(&object.whole.type)
                                                     : object.whole.raw_size;

    if (!field)
        return;
    field->bit_size =
        object.bit_size ? object.bit_size : 8 * (size ? MIN(size, own_size) : own_size);
    if (!own_type || field->bit_size < 1 || field->bit_size > 64) {
        field->unavailable = g_strdup("of a type that vtrace cannot show");
        return;
    }
    field->unavailable = g_strdup(read_bits(&planner->site->plan, field, &object));
    if (object.whole.typed && !type)
        vt_type_name_values(&object.whole.type, field);
}

static void add_object(struct vt_planner *planner, const char *name, struct vt_object object,
                       int depth)
{
    Dwarf_Die *type = object.whole.typed && depth < MAX_NESTING ? &object.whole.type : NULL;
    g_autoptr(GArray) members = type ? vt_type_members(type) : NULL;
    Dwarf_Die element;
    uint64_t count;

    if (members && members->len) {
        for (guint i = 0; i < members->len && planner->site->fields->len < MAX_FIELDS; i++) {
            const struct vt_member *member = &g_array_index(members, struct vt_member, i);
            g_autofree char *inner = g_strjoin(".", name, member->name, NULL);

            add_object(planner, inner, vt_object_member(object, member), depth + 1);
        }
    } else if (type && vt_type_elements(type, &element, &count) && count) {
        for (uint64_t i = 0; i < MIN(count, MAX_ELEMENTS); i++) {
            struct vt_member member = {.type = element,
                                       .bit_offset = i * 8 * vt_type_size(&element)};
            g_autofree char *inner = g_strdup_printf("%s[%u]", name, (unsigned)i);

            add_object(planner, inner, vt_object_member(object, &member), depth + 1);
        }
    } else {
        add_scalar(planner, name, object, 0, 0);
    }
}

void vt_plan_object(struct vt_planner *planner, const char *name, const struct vt_object *object)
{
    add_object(planner, name, *object, 0);
}

/* A string that carries its length: Go's, Rust's, and C++'s strings and views. */
struct counted {
    struct vt_object data;
    struct vt_object length;
    unsigned pointers;
    unsigned lengths;
};

static void find_counted_parts(struct counted *counted, struct vt_object record, int depth)
{
    static const char *const lengths[] = {"len",     "length",           "size", "_M_len",
                                          "__size_", "_M_string_length", NULL};
    g_autoptr(GArray) members = vt_type_members(&record.whole.type);

    for (guint i = 0; i < MIN(members->len, 4) && depth < MAX_NESTING; i++) {
        struct vt_member *member = &g_array_index(members, struct vt_member, i);
        struct vt_object object = vt_object_member(record, member);
        Dwarf_Die target;

        if (vt_type_is_pointer(&member->type)) {
            if (vt_type_of(&member->type, &target) && vt_type_size(&target) == 1 &&
                !counted->pointers++)
                counted->data = object;
        } else if (g_strv_contains(lengths, member->name) && vt_type_size(&member->type) == 8) {
            if (!counted->lengths++)
                counted->length = object;
        } else {
            find_counted_parts(counted, object, depth + 1);
        }
    }
}

static bool is_counted(const struct vt_object *object, struct counted *counted)
{
    *counted = (struct counted){0};
    if (object->whole.typed)
        find_counted_parts(counted, *object, 0);
    return counted->pointers == 1 && counted->lengths == 1;
}

static bool is_string_type(Dwarf_Die *type)
{
    static const char *const names[] = {"string", "&str", "String", NULL};
    const char *name = dwarf_diename(type) ?: "";
    Dwarf_Die element;
    uint64_t count;

    return g_strv_contains(names, name) || g_str_has_prefix(name, "basic_string<char,") ||
           g_str_has_prefix(name, "basic_string_view<char,") ||
           (vt_type_elements(type, &element, &count) && vt_type_is_character(&element));
}

bool vt_object_is_text(const struct vt_object *object)
{
    Dwarf_Die type = object->whole.type;
    Dwarf_Die target;

    return object->whole.typed &&
           (is_string_type(&type) || (vt_type_is_pointer(&type) && vt_type_of(&type, &target) &&
                                      (vt_type_is_character(&target) || is_string_type(&target))));
}

/* The address of an array, as if it were a pointer to its first element. */
static struct vt_object decay(struct vt_object array)
{
    uint64_t skipped;
    const struct vt_fragment *fragment = vt_object_fragment(&array, 8, &skipped);
    struct vt_place place = vt_place_nowhere(fragment ? "in a register" : vt_object_why(&array));

    if (fragment && fragment->in_memory) {
        place = vt_place_whole(false, fragment->term);
        vt_term_add(&place.fragments[0].term, (int64_t)(skipped / 8));
    }
    array.whole.place = place;
    array.bit_offset = 0;
    return array;
}

static const char *read_text(struct vt_plan *plan, struct vt_field *field, struct vt_object head,
                             const struct vt_object *pointer, unsigned size)
{
    struct vt_term address;
    const char *why = vt_object_pointer(pointer, &address);

    field->bit_size = 64;
    if (why || !has_room(plan, 2, 8 + size))
        return why ? why : FULL;
    if ((why = read_bits(plan, field, &head)))
        return why;
    add_operand(plan, field, &address, true, size)->flags =
        field->type == VT_FIELD_STRING ? VT_OPERAND_STRING : VT_OPERAND_COUNTED;
    field->bit_size = 8 * size;
    return NULL;
}

static bool add_text(struct vt_planner *planner, const char *name, struct vt_object object,
                     unsigned size, GError **error)
{
    struct counted parts;
    struct vt_object target = object;
    Dwarf_Die element;
    uint64_t count;

    if (object.whole.typed && vt_object_follow(planner->dwarf, &target, name, NULL) &&
        is_counted(&target, &parts))
        object = target;

    bool counted = is_counted(&object, &parts);

    size = size ? size : DEFAULT_STRING;
    if (object.whole.typed && vt_type_elements(&object.whole.type, &element, &count)) {
        size = count ? MIN(count, size) : size;
        parts.data = decay(object);
        parts.length =
            (struct vt_object){.whole.place = vt_place_whole(false, vt_term(VT_BASE_ZERO, 1))};
    } else if (!counted) {
        if (object.whole.typed && !vt_type_is_pointer(&object.whole.type))
            return vt_fail(error, VT_ERROR_USAGE, "%s is not a string: leave /str out", name);
        parts.data = parts.length = object;
    }

    struct vt_field *field = new_field(planner, name, counted ? VT_FIELD_COUNTED : VT_FIELD_STRING);

    if (field)
        field->unavailable =
            g_strdup(read_text(&planner->site->plan, field, parts.length, &parts.data, size));
    return true;
}

static bool reach(struct vt_dwarf *dwarf, struct vt_object *object,
                  const struct vt_expression *expression, GError **error)
{
    g_autoptr(GString) name = g_string_new(expression->root);

    for (guint i = 0; i < expression->accesses->len; i++) {
        const struct vt_accessor *access =
            &g_array_index(expression->accesses, struct vt_accessor, i);

        if (!vt_object_access(dwarf, object, access, name->str, error))
            return false;
        g_string_append_printf(name, access->member ? ".%s" : "[]%s", access->member ?: "");
    }
    for (unsigned i = 0; i < expression->stars; i++) {
        if (!vt_object_follow(dwarf, object, name->str, error))
            return false;
    }
    return !object->whole.typed || !vt_type_is_reference(&object->whole.type) ||
           vt_object_follow(dwarf, object, name->str, error);
}

bool vt_plan_expression(struct vt_planner *planner, const struct vt_variable *root,
                        const struct vt_expression *expression, GError **error)
{
    const struct vt_field *namesake =
        vt_site_find_field(planner->site, planner->scope, expression->name);
    const char *name =
        namesake && namesake->type != expression->type ? expression->text : expression->name;
    struct vt_object object = {.whole = *root};

    if (!reach(planner->dwarf, &object, expression, error))
        return false;
    if (expression->type == VT_FIELD_STRING ||
        (!expression->type && object.whole.typed && is_string_type(&object.whole.type)))
        return add_text(planner, name, object, expression->size, error);
    if (expression->type && !scalar_type(object))
        return vt_fail(error, VT_ERROR_USAGE, "%s is not a number: leave its format out",
                       expression->name);
    if (expression->type)
        add_scalar(planner, name, object, expression->type, expression->size);
    else
        add_object(planner, name, object, 0);
    return true;
}

/* Whether a snapshot of the registers and the top of the stack holds all of @place. */
static bool is_in_snapshot(const struct vt_place *place, enum vt_arch arch)
{
    unsigned stack_pointer = arch == VT_ARCH_X86_64 ? VT_X86_SP : VT_AARCH64_SP;

    for (unsigned i = 0; i < place->count; i++) {
        const struct vt_term *term = &place->fragments[i].term;

        if (term->loads || (place->fragments[i].in_memory &&
                            (term->base != stack_pointer ||
                             (uint64_t)term->offsets[0] > VT_DEFAULT_STACK_BYTES - 8)))
            return false;
    }
    return true;
}

struct vt_site *vt_site_new_default(struct vt_image *image, enum vt_site_kind kind,
                                    uint64_t file_offset)
{
    VT_LOCKED_DWARF(dwarf, image);
    struct vt_point point = vt_function_point(dwarf, kind, file_offset);
    g_autoptr(GArray) variables = vt_point_variables(dwarf, &point);
    g_autoptr(vt_site) site = vt_site_new(kind, file_offset);
    struct vt_planner planner = {dwarf, site, point.scope};

    for (guint i = 0; i < variables->len; i++) {
        struct vt_variable *variable = &g_array_index(variables, struct vt_variable, i);
        g_autofree char *name = vt_variable_name(variables, variable);

        if (variable->typed && vt_type_scalar(&variable->type) &&
            is_in_snapshot(&variable->place, vt_image_arch(image)))
            add_scalar(&planner, name, (struct vt_object){.whole = *variable}, 0, 0);
    }
    return site->plan.operand_count ? g_steal_pointer(&site) : NULL;
}
