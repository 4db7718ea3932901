#include "lib/metrics/places.h"

#include "lib/base/lock.h"
#include "lib/image/cfi.h"
#include "lib/image/names.h"
#include "lib/metrics/calls.h"
#include "lib/metrics/members.h"
#include "lib/probe/abi.h"
#include "lib/probe/nearest.h"
#include "lib/probe/request.h"
#include "lib/probe/scan.h"

#define MAX_TAIL_FUNCTIONS 32
#define REGISTER_ARGUMENTS 6
#define X86_RETURN_ADDRESS_SIZE 8

struct vt_places {
    struct vt_metric_program *program;
    bool replay;

    GMutex lock; /* for the rest */
    char *executable;
    GHashTable *matched; /* terms */
    GHashTable *imports; /* by term its callees, and by block its tail calls, in other modules */
    GHashTable *counts;  /* from an image's path to its number of sites */
    unsigned site_count;
    GError *error;
};

struct compiler {
    struct vt_places *places;
    struct vt_image *image;
    const struct vt_metric_block *block;
    GHashTable *sites;
};

struct vt_places *vt_places_new(struct vt_metric_program *program, bool replay)
{
    struct vt_places *places = g_new0(struct vt_places, 1);

    places->program = program;
    places->replay = replay;
    places->matched = g_hash_table_new(NULL, NULL);
    places->imports = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    places->counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return places;
}

struct vt_places *vt_places_load(const GPtrArray *names, bool replay, GError **error)
{
    struct vt_metric_program *program = vt_metric_program_load(names, error);

    return program ? vt_places_new(program, replay) : NULL;
}

void vt_places_free(struct vt_places *places)
{
    vt_metric_program_free(places->program);
    g_hash_table_unref(places->matched);
    g_hash_table_unref(places->imports);
    g_hash_table_unref(places->counts);
    g_clear_error(&places->error);
    g_free(places->executable);
    g_free(places);
}

const struct vt_metric_program *vt_places_program(const struct vt_places *places)
{
    return places->program;
}

static GError **first_error(const struct compiler *compiler)
{
    return compiler->places->error ? NULL : &compiler->places->error;
}

static struct vt_site *add_use(struct compiler *compiler, enum vt_site_kind kind,
                               uint64_t file_offset, const char *name, unsigned flags)
{
    void *key = (void *)(file_offset << 2 | kind);
    struct vt_site *site = g_hash_table_lookup(compiler->sites, key);
    struct vt_site_use use = {compiler->block ? compiler->block->index : UINT16_MAX, flags};

    if (!site) {
        site = vt_site_new(kind, file_offset);
        site->requested = true;
        site->uses = g_array_new(FALSE, FALSE, sizeof(use));
        site->name = g_strdup(name);
        g_hash_table_insert(compiler->sites, key, site);
    }

    struct vt_site_use *last =
        site->uses->len ? &g_array_index(site->uses, struct vt_site_use, site->uses->len - 1)
                        : NULL;

    if (last && last->block == use.block)
        last->flags |= flags;
    else
        g_array_append_val(site->uses, use);
    return site;
}

static bool has_scope(const struct vt_site *site, const char *scope)
{
    return vt_site_find_field(site, scope, NULL);
}

static void plan_word(struct compiler *compiler, struct vt_site *site, const char *scope,
                      struct vt_place place)
{
    struct vt_object word = {{.raw_type = VT_FIELD_WORD, .raw_size = 8, .place = place}};

    if (!compiler->places->replay)
        vt_plan_object(&(struct vt_planner){NULL, site, scope}, "", &word);
}

static struct vt_abi abi_of(const struct compiler *compiler)
{
    return vt_abi(vt_image_arch(compiler->image), VT_CONVENTION_C);
}

/* Around a call, the stack pointer is taken as the callee sees it. */
static void plan_stack(struct compiler *compiler, struct vt_site *site, bool around_call)
{
    struct vt_term sp = abi_of(compiler).x86
                            ? vt_term(VT_X86_SP, around_call ? -X86_RETURN_ADDRESS_SIZE : 0)
                            : vt_term(VT_AARCH64_SP, 0);

    plan_word(compiler, site, VT_SCOPE_STACK, vt_place_whole(false, sp));
}

/* A call site has no declaration to go by, so its values are the ABI's registers. */
static GArray *call_variables(const struct compiler *compiler, enum vt_edge_kind edge)
{
    GArray *variables = g_array_new(FALSE, FALSE, sizeof(struct vt_variable));
    struct vt_abi abi = abi_of(compiler);
    bool result = edge == VT_AT_RETURN;

    for (unsigned i = 1; i <= (result ? 1 : REGISTER_ARGUMENTS); i++) {
        struct vt_variable variable = {
            .number = result ? 0 : i,
            .result = result,
            .raw_type = VT_FIELD_WORD,
            .raw_size = 8,
            .place = result ? vt_abi_result(&abi, NULL) : vt_abi_argument(&abi, NULL),
        };

        g_array_append_val(variables, variable);
    }
    return variables;
}

static bool plan_value(struct vt_planner *planner, const struct vt_point *point,
                       const GArray *variables, const struct vt_expression *expression,
                       GError **error)
{
    guint before = planner->site->fields->len;

    if (!vt_plan_value(planner, point, variables, expression, error))
        return false;

    const struct vt_field *field = vt_site_find_field(planner->site, planner->scope, NULL);

    if (!field)
        return vt_fail(error, VT_ERROR_LIMIT, "too many values are read at %s", point->scope);
    if (planner->site->fields->len > before + 1)
        return vt_fail(error, VT_ERROR_USAGE, "in %s this has parts: name one", point->scope);
    return vt_field_is_text(field) == (expression->type == VT_FIELD_STRING) ||
           vt_fail(error, VT_ERROR_USAGE, "in %s this is a string: put /str after it",
                   point->scope);
}

/* A value that a @borrowed return lacks is only unavailable there. */
static void plan_values(struct compiler *compiler, struct vt_dwarf *dwarf, struct vt_site *site,
                        const struct vt_point *point, enum vt_edge_kind edge, bool borrowed)
{
    const GPtrArray *values = compiler->block->values[edge];
    g_autoptr(GArray) variables = vt_block_kind(compiler->block) == VT_TERM_CALLS
                                      ? call_variables(compiler, edge)
                                      : vt_point_variables(dwarf, point);

    for (guint i = 0; i < values->len; i++) {
        const struct vt_node *node = values->pdata[i];
        const struct vt_expression *value = compiler->places->program->values->pdata[node->index];
        struct vt_planner planner = {dwarf, site, value->text};
        g_autoptr(GError) error = NULL;

        if (!has_scope(site, value->text) &&
            !plan_value(&planner, point, variables, value, &error) && !borrowed)
            vt_fail_at(first_error(compiler), node->where, "%s", error->message);
    }
}

/* Opening DWARF takes long, so only a value does it. */
static struct vt_site *add_point(struct compiler *compiler, enum vt_site_kind kind,
                                 uint64_t file_offset, const char *name, unsigned flags,
                                 bool borrowed)
{
    struct vt_site *site = add_use(compiler, kind, file_offset, name, flags);
    enum vt_edge_kind edge = flags & VT_USE_ENTRY ? VT_AT_ENTRY : VT_AT_RETURN;

    if (flags & (VT_USE_PUSH | VT_USE_POP))
        plan_stack(compiler, site, kind == VT_SITE_INSIDE);
    if (compiler->block->values[edge]->len) {
        VT_LOCKED_DWARF(dwarf, compiler->image);
        struct vt_point point = vt_function_point(dwarf, kind, file_offset);

        plan_values(compiler, dwarf, site, &point, edge, borrowed);
    }
    return site;
}

static void add_returns(struct compiler *compiler, const struct vt_function *function,
                        unsigned flags, bool borrowed)
{
    g_autoptr(GArray) returns = vt_scan_returns(compiler->image, function);

    for (guint i = 0; i < returns->len; i++)
        add_point(compiler, VT_SITE_RETURN, g_array_index(returns, uint64_t, i),
                  vt_image_function_name(compiler->image, function), flags, borrowed);
}

/* A call that jumps on to another function ends at that one's returns. Returns whether it may. */
static bool follow_tails(struct compiler *compiler, const struct vt_function *function)
{
    g_autoptr(GPtrArray) chain = g_ptr_array_new();
    bool tails = false;

    g_ptr_array_add(chain, (void *)function);
    for (guint i = 0; i < MIN(chain->len, MAX_TAIL_FUNCTIONS); i++) {
        g_autoptr(GArray) sites = vt_function_calls(compiler->image, chain->pdata[i]);

        if (i)
            add_returns(compiler, chain->pdata[i], VT_USE_POP, true);
        for (guint j = 0; j < sites->len; j++) {
            const struct vt_call_site *site = &g_array_index(sites, struct vt_call_site, j);

            tails |= site->tail;
            if (site->tail && site->callee->stub)
                vt_name_sets_add(compiler->places->imports, compiler->block,
                                 vt_callee_name(compiler->image, site->callee));
            else if (site->tail && !g_ptr_array_find(chain, site->callee, NULL))
                g_ptr_array_add(chain, (void *)site->callee);
        }
    }
    return tails;
}

static void add_function(struct compiler *compiler, uint64_t entry, const char *name)
{
    const struct vt_metric_block *block = compiler->block;
    const struct vt_function *function = vt_image_function_at(compiler->image, entry).function;
    bool returns = block->code[VT_AT_RETURN] || block->framed, replay = compiler->places->replay;
    bool tails = returns && !replay && follow_tails(compiler, function);
    bool framed = block->framed || tails || (returns && replay);

    if (block->code[VT_AT_ENTRY] || framed)
        add_point(compiler, VT_SITE_ENTRY, entry, name,
                  VT_USE_ENTRY | (framed ? VT_USE_PUSH : 0) | (tails ? VT_USE_TAILS : 0), false);
    if (returns && !replay)
        add_returns(compiler, function, framed ? VT_USE_POP : VT_USE_RETURN, false);
}

/* A branch may lead to the instruction after a call too, so that needs to have seen the call. */
static void add_call_site(struct compiler *compiler, const struct vt_call_site *site)
{
    struct vt_image *image = compiler->image;
    g_autofree char *callee = site->callee ? vt_callee_name(image, site->callee) : NULL;
    g_autofree char *name = g_strdup_printf(
        "%s → %s",
        vt_image_function_name(image, vt_image_function_at(image, site->file_offset).function),
        callee ?: "(indirect)");
    bool framed = compiler->block->code[VT_AT_RETURN] || compiler->block->framed;

    if (site->tail)
        return;
    add_point(compiler, VT_SITE_INSIDE, site->file_offset, name,
              VT_USE_ENTRY | (framed ? VT_USE_PUSH | VT_USE_TAILS : 0), false);
    if (framed)
        add_point(compiler, VT_SITE_INSIDE, site->next_offset, name, VT_USE_POP, false);
}

static void add_line(struct compiler *compiler, const struct vt_list_term *term)
{
    struct vt_request request = {.module = (char *)term->module};

    if (!vt_request_allows(&request, compiler->image) ||
        !vt_request_is_worth_searching(&request, compiler->image))
        return;

    VT_LOCKED_DWARF(dwarf, compiler->image);
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct vt_point));

    vt_find_line_points(dwarf, term->glob, term->line, points, &request.next_line);
    if (points->len)
        g_hash_table_add(compiler->places->matched, (void *)term);
    else if (request.next_line)
        vt_fail_at(first_error(compiler), term->where,
                   "this line has no code: the next that has is line %u", request.next_line);
    for (guint i = 0; i < points->len; i++) {
        const struct vt_point *point = &g_array_index(points, struct vt_point, i);

        plan_values(compiler, dwarf,
                    add_use(compiler, point->kind, point->file_offset, point->scope, VT_USE_ENTRY),
                    point, VT_AT_ENTRY, false);
    }
}

static bool check_room(struct compiler *compiler, guint more, guint members)
{
    if (compiler->places->replay ||
        compiler->places->site_count + MAX(g_hash_table_size(compiler->sites), more) <=
            VT_MAX_METRIC_SITES)
        return true;
    return vt_fail_at(first_error(compiler), compiler->block->where,
                      "this matches %u places in %s, which takes the metrics past the limit of %d "
                      "probes: use a narrower name",
                      members, vt_image_name(compiler->image), VT_MAX_METRIC_SITES);
}

static GHashTable *find_members(struct compiler *compiler)
{
    struct vt_places *places = compiler->places;
    struct vt_member_search search = {
        compiler->image, !g_strcmp0(places->executable, vt_image_path(compiler->image)),
        places->matched, places->imports};

    return vt_members_find(&search, compiler->block->list);
}

static bool add_block(struct compiler *compiler)
{
    const struct vt_metric_block *block = compiler->block;

    if (vt_block_kind(block) == VT_TERM_LINE) {
        add_line(compiler, &g_array_index(block->list, struct vt_list_term, 0));
        return check_room(compiler, 0, g_hash_table_size(compiler->sites));
    }

    g_autoptr(GHashTable) members = find_members(compiler);
    g_autoptr(GPtrArray) tails =
        vt_name_sets_find(compiler->places->imports, block, compiler->image);
    guint count = g_hash_table_size(members);
    GHashTableIter iterator;
    void *offset, *member;

    if (!check_room(compiler, count, count))
        return false;
    for (g_hash_table_iter_init(&iterator, members);
         g_hash_table_iter_next(&iterator, &offset, &member);) {
        if (vt_block_kind(block) == VT_TERM_CALLS)
            add_call_site(compiler, member);
        else
            add_function(compiler, (uint64_t)offset, member);
    }
    for (guint i = 0; i < tails->len; i++) {
        add_returns(compiler, tails->pdata[i], VT_USE_POP, true);
        follow_tails(compiler, tails->pdata[i]);
    }
    return check_room(compiler, 0, count);
}

/* These tell the moment at which calls are abandoned, and how many are. */
static void add_unwinders(struct compiler *compiler)
{
    static const struct {
        const char *name;
        unsigned flags;
    } unwinders[] = {
        {"::__sigsetjmp", VT_USE_SETJMP},         {"::longjmp", VT_USE_LONGJMP},
        {"::__longjmp_chk", VT_USE_LONGJMP},      {"::__cxa_begin_catch", VT_USE_CATCH},
        {"::__rust_panic_cleanup", VT_USE_CATCH},
    };

    compiler->block = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(unwinders); i++) {
        g_autoptr(GPtrArray) functions = vt_members_named(compiler->image, unwinders[i].name);

        for (guint j = 0; j < functions->len; j++) {
            struct vt_abi abi = abi_of(compiler);
            struct vt_site *site =
                add_use(compiler, VT_SITE_ENTRY, ((struct vt_function *)functions->pdata[j])->entry,
                        unwinders[i].name + strlen("::"), unwinders[i].flags);

            plan_stack(compiler, site, false);
            plan_word(compiler, site, VT_SCOPE_JUMP_BUFFER, vt_abi_argument(&abi, NULL));
        }
    }
}

/* A timer is also cut where a constraint begins or ends, and where calls are abandoned. */
static bool serves(const struct vt_metric_program *program, const struct vt_site *site,
                   enum vt_metric_kind timer)
{
    for (guint i = 0; i < site->uses->len; i++) {
        unsigned index = g_array_index(site->uses, struct vt_site_use, i).block;

        if (index >= program->blocks->len ||
            ((struct vt_metric_block *)program->blocks->pdata[index])->metric->kind >= timer)
            return true;
    }
    return false;
}

static int compare_sites(const void *left, const void *right)
{
    const struct vt_site *a = left, *b = right;

    return a->file_offset != b->file_offset ? (a->file_offset > b->file_offset ? 1 : -1)
                                            : (int)a->kind - (int)b->kind;
}

void vt_places_add_sites(struct vt_places *places, struct vt_image *image, GPtrArray *sites)
{
    VT_LOCKED(&places->lock);
    g_autoptr(GHashTable) found =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vt_site_free);
    struct compiler compiler = {places, image, NULL, found};
    bool framed = false;

    if (!vt_image_arch(image))
        return;
    places->site_count -=
        GPOINTER_TO_UINT(g_hash_table_lookup(places->counts, vt_image_path(image)));
    g_hash_table_remove(places->counts, vt_image_path(image));
    for (guint i = 0; i < places->program->blocks->len; i++) {
        compiler.block = places->program->blocks->pdata[i];
        framed |= compiler.block->framed;
        if (!add_block(&compiler))
            return;
    }
    if (framed && !places->replay)
        add_unwinders(&compiler);
    places->site_count += g_hash_table_size(found);
    g_hash_table_insert(places->counts, g_strdup(vt_image_path(image)),
                        GUINT_TO_POINTER(g_hash_table_size(found)));

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(found), compare_sites);

    for (GList *item = sorted; item; item = item->next) {
        if (places->program->uses_cpu_clock && serves(places->program, item->data, VT_METRIC_CPU))
            plan_word(&compiler, item->data, VT_SCOPE_CPU,
                      vt_place_whole(false, vt_term(VT_BASE_CPU_CLOCK, 0)));
        ((struct vt_site *)item->data)->timed = places->program->reads_clock ||
                                                has_scope(item->data, VT_SCOPE_STACK) ||
                                                serves(places->program, item->data, VT_METRIC_WALL);
        g_ptr_array_add(sites, item->data);
    }
    g_hash_table_steal_all(found);
}

static bool explain_unmatched(const struct vt_list_term *term, const GPtrArray *images,
                              GError **error)
{
    static const char *const nothing[] = {
        "there is no function called", "the program has no symbols, so no function matches",
        "no function is called directly by", "no such call is made by",
        "no debug information has code from this line on in"};
    struct vt_nearest nearest = {.wanted = term->glob};

    for (guint i = 0; term->kind == VT_TERM_FUNCTIONS && images && i < images->len; i++) {
        size_t count;
        const struct vt_function *functions = vt_image_functions(images->pdata[i], &count);

        for (size_t j = 0; j < count; j++)
            if (functions[j].named && !functions[j].stub)
                vt_nearest_offer(&nearest, vt_image_function_name(images->pdata[i], &functions[j]));
    }

    g_autofree char *names = vt_nearest_finish(&nearest);

    return vt_fail_at(error, term->where, "%s %s%s%s%s%s%s", nothing[term->kind], term->glob,
                      term->module ? " in " : "", term->module ?: "",
                      names ? ": did you mean " : "", names ?: "", names ? "?" : "");
}

static bool may_match(struct vt_places *places, const struct vt_list_term *term,
                      const GPtrArray *images)
{
    struct vt_request request = {.module = (char *)term->module};
    bool awaited = term->module && !places->replay;

    for (guint i = 0; i < images->len; i++)
        awaited &= !vt_request_allows(&request, images->pdata[i]);
    return awaited || g_hash_table_contains(places->matched, term);
}

/* An installed file names whatever some C library may have, so any one match will do there. */
static bool check_matches(struct vt_places *places, const GPtrArray *images, GError **error)
{
    const GPtrArray *blocks = places->program->blocks;
    bool any = false;

    for (guint i = 0; i < blocks->len; i++) {
        const struct vt_metric_block *block = blocks->pdata[i];
        const struct vt_list_term *terms = (void *)block->list->data;

        for (guint j = 0; j < block->list->len; j++)
            any |= !terms[j].excludes && may_match(places, &terms[j], images);
        if (block->where.file->installed && i + 1 < blocks->len &&
            ((struct vt_metric_block *)blocks->pdata[i + 1])->where.file == block->where.file)
            continue;
        if (!any)
            return explain_unmatched(terms, images, error);
        any = false;
    }
    return true;
}

bool vt_places_bind(struct vt_places *places, const GPtrArray *images, GError **error)
{
    places->executable = images->len ? g_strdup(vt_image_path(images->pdata[0])) : NULL;
    /* An image comes before those that it calls into, as a rule; a second round is for the rest. */
    for (int round = 0; round < 1 + !!g_hash_table_size(places->imports); round++) {
        for (guint i = 0; i < images->len && !places->error; i++) {
            g_autoptr(GPtrArray) sites =
                g_ptr_array_new_with_free_func((GDestroyNotify)vt_site_free);

            vt_places_add_sites(places, images->pdata[i], sites);
        }
    }
    if (!places->error)
        return check_matches(places, images, error);
    g_propagate_error(error, g_steal_pointer(&places->error));
    return false;
}

GPtrArray *vt_places_warnings(struct vt_places *places)
{
    VT_LOCKED(&places->lock);
    GPtrArray *warnings = g_ptr_array_new_with_free_func(g_free);

    if (places->error)
        g_ptr_array_add(warnings, g_strdup(places->error->message));
    for (guint i = 0; i < places->program->blocks->len; i++) {
        const GArray *list = ((struct vt_metric_block *)places->program->blocks->pdata[i])->list;

        for (guint j = 0; j < list->len; j++) {
            const struct vt_list_term *term = &g_array_index(list, struct vt_list_term, j);
            g_autoptr(GError) error = NULL;

            if (term->where.file->installed || g_hash_table_contains(places->matched, term))
                continue;
            explain_unmatched(term, NULL, &error);
            if (!g_ptr_array_find_with_equal_func(warnings, error->message, g_str_equal, NULL))
                g_ptr_array_add(warnings, g_strdup(error->message));
        }
    }
    return warnings;
}
