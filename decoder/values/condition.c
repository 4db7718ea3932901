#include "decoder/values/condition.h"

#include <inttypes.h>

bool vt_feature_is_ordered(const struct vt_feature *feature)
{
    const struct vt_field *field = feature->series->field;

    return !feature->address && !field->enumerators && field->type != VT_FIELD_BOOL &&
           !vt_field_is_text(field);
}

bool vt_test_holds(const struct vt_features *features, const struct vt_test *test,
                   const struct vt_example *example)
{
    const struct vt_field *field = features->list[test->feature].series->field;
    const struct vt_value *value = example->values[test->feature];
    const struct vt_value *other =
        test->kind >= VT_TEST_EQUAL_OTHER ? example->values[test->other] : &test->constant;
    bool holds;

    if (!value || !other || (test->kind != VT_TEST_EQUAL && (value->state || other->state)))
        return value && test->kind == VT_TEST_PREFIX && test->negated;
    switch (test->kind) {
    case VT_TEST_EQUAL:
    case VT_TEST_EQUAL_OTHER:
        holds = value->state == other->state && value->bits == other->bits;
        break;
    case VT_TEST_BIT:
        holds = value->bits & other->bits;
        break;
    case VT_TEST_PREFIX:
        holds = value->length >= other->length && !memcmp(value->text, other->text, other->length);
        break;
    case VT_TEST_ABOVE_OTHER:
        holds = vt_value_number(field, *value) >
                vt_value_number(features->list[test->other].series->field, *other);
        break;
    default:
        holds = vt_value_compare(field, *value, *other) >= (test->kind == VT_TEST_ABOVE);
    }
    return holds != test->negated;
}

bool vt_condition_holds(const struct vt_features *features, const struct vt_condition *condition,
                        const struct vt_example *example)
{
    for (const struct vt_conjunction *term = condition->terms;
         term < condition->terms + condition->count; term++) {
        unsigned passed = 0;

        while (passed < term->count && vt_test_holds(features, &term->tests[passed], example))
            passed++;
        if (passed == term->count)
            return true;
    }
    return false;
}

static void append_test(GString *out, const struct vt_features *features,
                        const struct vt_test *test, bool opposite)
{
    static const char *const relations[][2] = {
        [VT_TEST_EQUAL] = {"==", "!="},
        [VT_TEST_ABOVE] = {">", "<="},
        [VT_TEST_AT_LEAST] = {">=", "<"},
        [VT_TEST_PREFIX] = {"starts with", "does not start with"},
        [VT_TEST_EQUAL_OTHER] = {"==", "!="},
        [VT_TEST_ABOVE_OTHER] = {">", "<="},
    };
    const struct vt_feature *feature = &features->list[test->feature];
    struct vt_value constant = test->constant;
    enum vt_test_kind kind = test->kind;
    bool negated = test->negated != opposite;

    if (kind == VT_TEST_ABOVE && !constant.bits &&
        feature->series->field->type == VT_FIELD_UNSIGNED && negated) {
        kind = VT_TEST_EQUAL;
        negated = false;
    }
    if (test->kind == VT_TEST_BIT) {
        g_string_append_printf(out, "(%s & 0x%" PRIx64 ") %s 0", feature->name, constant.bits,
                               negated ? "==" : "!=");
        return;
    }
    if (feature->series->field->type == VT_FIELD_BOOL && !constant.state && negated) {
        constant.bits = !constant.bits;
        negated = false;
    }

    g_autofree char *right = test->kind >= VT_TEST_EQUAL_OTHER
                                 ? g_strdup(features->list[test->other].name)
                                 : vt_value_format(feature->series->field, constant);

    g_string_append_printf(out, "%s %s %s", feature->name, relations[kind][negated], right);
}

char *vt_condition_format(const struct vt_features *features, const struct vt_condition *condition,
                          bool opposite)
{
    GString *out = g_string_new(NULL);

    for (unsigned i = 0; i < condition->count; i++) {
        const struct vt_conjunction *term = &condition->terms[i];
        bool bracketed = condition->count > 1 && term->count > 1;

        g_string_append(out, !i ? "" : opposite ? " && " : " || ");
        g_string_append(out, bracketed ? "(" : "");
        for (unsigned j = 0; j < term->count; j++) {
            g_string_append(out, !j ? "" : opposite ? " || " : " && ");
            append_test(out, features, &term->tests[j], opposite);
        }
        g_string_append(out, bracketed ? ")" : "");
    }
    return g_string_free(out, FALSE);
}
