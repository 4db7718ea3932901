#include "lib/probe/java.h"

#include "lib/java/class.h"
#include "lib/probe/request.h"

enum {
    RSP = 7,
    XMM0 = 17,
    FLOAT_REGISTERS = 8
};

/* RSI, RDX, RCX, R8, R9 and RDI: C's order, rotated by one. */
static const uint8_t integer_registers[] = {4, 1, 2, 8, 9, 5};

static const struct primitive {
    char letter;
    uint8_t type;
    uint8_t bits;
} primitives[] = {
    {'Z', VT_FIELD_BOOL, 8},    {'B', VT_FIELD_SIGNED, 8},  {'C', VT_FIELD_UNSIGNED, 16},
    {'S', VT_FIELD_SIGNED, 16}, {'I', VT_FIELD_SIGNED, 32}, {'J', VT_FIELD_SIGNED, 64},
    {'F', VT_FIELD_FLOAT, 32},  {'D', VT_FIELD_FLOAT, 64},
};

/* What the arguments so far have taken up. */
struct taken {
    unsigned integers, floats, stack_words, slots;
};

static const struct primitive *primitive_of(char letter)
{
    for (size_t i = 0; i < G_N_ELEMENTS(primitives); i++)
        if (primitives[i].letter == letter)
            return &primitives[i];
    return NULL;
}

static const char *skip_type(const char *type)
{
    type += strspn(type, "[");
    type += *type == 'L' ? strcspn(type, ";") : 0;
    return type + (*type != '\0');
}

/* @primitive is NULL for a reference. */
static struct vt_operand take(struct taken *taken, const struct primitive *primitive)
{
    bool floating = primitive && primitive->type == VT_FIELD_FLOAT;

    taken->slots += primitive && primitive->bits == 64 ? 2 : 1;
    if (floating && taken->floats < FLOAT_REGISTERS)
        return (struct vt_operand){XMM0 + taken->floats++, .size = 8};
    if (!floating && taken->integers < sizeof(integer_registers))
        return (struct vt_operand){integer_registers[taken->integers++], .size = 8};
    return (struct vt_operand){RSP, 1, .size = 8, .offsets = {8L * ++taken->stack_words}};
}

static void add_field(struct vt_java_site *java, const char *scope, const char *name,
                      const struct primitive *primitive, struct vt_operand operand, unsigned slot)
{
    struct vt_plan *plan = &java->site->plan;

    if (vt_site_find_field(java->site, scope, name))
        return;

    struct vt_field field = {g_strdup(scope),
                             g_strdup(name),
                             primitive->type,
                             .operand = plan->operand_count,
                             .bit_offset = 8 * plan->sample_size,
                             .bit_size = primitive->bits};

    g_array_append_val(java->site->fields, field);
    operand.sample_offset = plan->sample_size;
    java->slots[plan->operand_count] = slot;
    plan->operands[plan->operand_count++] = operand;
    plan->sample_size += operand.size;
}

G_STATIC_ASSERT(VT_JAVA_SLOTS <= VT_PLAN_MAX_OPERANDS);

void vt_request_resolve_java(struct vt_request *request, const struct vt_java_signature *method,
                             struct vt_java_site *site)
{
    struct taken taken = {.integers = !method->is_static, .slots = !method->is_static};
    const char *wanted = request->expression->text;
    unsigned number = 0;

    if (request->kind != VT_REQUEST_FUNCTION || request->module ||
        !vt_java_name_matches(method->name, request->where))
        return;
    for (const char *type = method->descriptor + (*method->descriptor == '(');
         *type && *type != ')'; type = skip_type(type)) {
        const struct primitive *primitive = primitive_of(*type);
        struct vt_operand operand = take(&taken, primitive);
        g_autofree char *name = g_strdup_printf("arg%u", ++number);

        /* A long or a double lies in the second of its two slots. */
        if (primitive && taken.slots <= VT_JAVA_SLOTS &&
            (!strcmp(wanted, "*") || !strcmp(wanted, name))) {
            add_field(site, method->name, name, primitive, operand, taken.slots - 1);
            request->matched = true;
        }
    }
    if (!request->matched && !request->problem)
        request->problem = g_strdup_printf(
            "%s%s has no such primitive argument: name one as arg1, arg2..., or all as *",
            method->name, method->descriptor);
}
