/* Images as a recording gives them back, against binutils. */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <ucontext.h>

#include "lib/base/io.h"
#include "lib/image/lines.h"
#include "lib/image/recorded.h"
#include "lib/image/store.h"
#include "lib/image/unwind.h"
#include "tests/support/run.h"

#define THROWS VT_PROGRAM("values/throws")
#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"

TestSuite(image, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static struct vt_images *read_images(void)
{
    struct vt_reader *reader = vt_reader_new(open("data", O_RDONLY), "data", NULL);
    struct vt_images *images = vt_images_new(reader);
    size_t count;
    const struct vt_chunk *chunks = vt_reader_chunks(reader, &count);

    for (size_t i = 0; i < count; i++) {
        if (chunks[i].header.kind != VT_CHUNK_RECORDS)
            continue;

        void *bytes = g_malloc(chunks[i].header.size);
        struct vt_cursor records = vt_cursor(bytes, chunks[i].header.size);

        cr_assert(vt_reader_load(reader, &chunks[i], bytes, NULL));
        for (struct vt_record record; vt_record_next(&records, &record);)
            vt_images_add_record(images, &record);
    }
    return images;
}

/* Stores @path, runs the command @afterwards, and gives the image as the recording has it. */
static struct vt_image *round_trip(const char *path, const char *afterwards)
{
    struct vt_writer *writer = vt_writer_new(creat("data", 0600), 0, NULL, NULL);
    struct vt_store *store = vt_store_new(writer, false);
    vt_autofd int fd = open(path = g_canonicalize_filename(path, NULL), O_RDONLY);
    struct vt_rights *own = vt_rights_new(open("/", O_PATH), geteuid(), getegid(),
                                          g_array_new(FALSE, FALSE, sizeof(gid_t)));
    const struct vt_stored_file *file = vt_store_add(store, fd, path, own, NULL);
    uint32_t id = file->id;

    cr_assert_eq(vt_store_add(store, fd, path, own, NULL), file);
    vt_store_close(store);
    cr_assert(vt_writer_close(writer, NULL));
    vt_run_ok("%s", afterwards);
    return vt_images_get(read_images(), id);
}

static const struct vt_function *only(struct vt_image *image, const char *glob)
{
    GPtrArray *found = vt_image_find_functions(image, glob);

    cr_assert_eq(found->len, 1, "%u functions match %s", found->len, glob);
    return found->pdata[0];
}

static uint64_t symbol_offset(struct vt_image *image, const char *path, const char *symbol)
{
    const char *address = vt_run_ok("nm %s | awk '$3 == \"%s\" {print $1}'", path, symbol).out;
    uint64_t offset;

    cr_assert(vt_image_file_offset(image, strtoull(address, NULL, 16), &offset), "%s", symbol);
    return offset;
}

/* Compares the inlined frames of each byte of @glob with addr2line's. Returns the most. */
static size_t check_frames(struct vt_image *image, const char *path, const char *glob)
{
    size_t deepest = 0;
    size_t count;
    const struct vt_function_part *body = vt_image_function_parts(image, only(image, glob), &count);
    GString *addresses = g_string_new(NULL);
    GString *ours = g_string_new(NULL);

    for (uint64_t at = body->start; at < body->end; at++) {
        struct vt_source_frame frames[16];

        count = vt_image_frames(image, at, frames, G_N_ELEMENTS(frames));
        deepest = MAX(deepest, count);
        g_string_append_printf(addresses, " %" PRIx64, vt_image_link_address(image, at));
        for (size_t i = 0; i < count; i++)
            g_string_append_printf(ours, "%u\n", frames[i].line);
    }
    cr_assert_str_eq(
        ours->str,
        vt_run_ok("addr2line -i -e %s %s | sed 's/.*://; s/ .*//'", path, addresses->str).out);
    return deepest;
}

Test(image, names_and_lines_outlive_the_file)
{
    vt_run_ok("cp %s program", THROWS);

    struct vt_image *image = round_trip("program", "rm program");
    const struct vt_function *check = only(image, "Till::check");
    uint64_t cold = symbol_offset(image, THROWS, "_ZN4shop4Till5checkEi.cold");
    struct vt_line line;

    cr_assert_str_eq(vt_image_function_name(image, check), "shop::Till::check");
    cr_assert_eq(check->entry, symbol_offset(image, THROWS, "_ZN4shop4Till5checkEi"));
    cr_assert_eq(vt_image_function_at(image, cold).function, check);
    cr_assert(only(image, "printf@plt")->stub);
    cr_assert(only(image, "__cxa_finalize@plt")->stub);
    cr_assert(vt_image_line(image, check->entry, &line));
    cr_assert_str_eq(line.file, VT_SOURCE_DIR "/tests/values/programs/throws.cc");
    cr_assert_eq(check_frames(image, THROWS, "check"), 2);
}

Test(image, stripped_code_is_split_by_unwind_tables)
{
    vt_run_ok("strip -o bare %s", THROWS);

    struct vt_image *image = round_trip("bare", "true");
    uint64_t entry = symbol_offset(image, THROWS, "main");
    uint64_t cold = symbol_offset(image, THROWS, "main.cold");
    const struct vt_function *function = vt_image_function_at(image, entry + 1).function;

    cr_assert_not(vt_image_has_dwarf(image));
    cr_assert_str_eq(vt_image_function_name(image, function),
                     g_strdup_printf("bare+0x%" PRIx64, vt_image_link_address(image, entry)));
    cr_assert_eq(vt_image_function_at(image, cold).function, function);
}

Test(image, a_debug_link_and_dwz_are_followed)
{
    vt_run_ok("cp %s a && cp a b && dwz -m common a b && objcopy --only-keep-debug a a.debug && "
              "objcopy --strip-all --add-gnu-debuglink=a.debug a",
              THROWS);

    struct vt_image *image = round_trip("a", "rm a a.debug common");
    struct vt_source_frame frames[2];
    uint64_t at = only(image, "check")->entry;

    cr_assert_eq(check_frames(image, THROWS, "check"), 2);
    while (vt_image_frames(image, at, frames, 2) < 2)
        at++;
    cr_assert_str_eq(frames[0].function, "tax");
}

Test(image, compressed_sections_are_read)
{
    static const char *const methods[] = {"zlib", "zlib-gnu", "zstd"};

    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        vt_run_ok("objcopy --compress-debug-sections=%s %s packed", methods[i], THROWS);
        cr_assert_eq(check_frames(round_trip("packed", "rm packed"), THROWS, "check"), 2);
    }
}

Test(image, another_builds_debug_file_is_ignored)
{
    vt_run_ok("objcopy --only-keep-debug %s a.debug && "
              "objcopy --strip-all --add-gnu-debuglink=a.debug %s a && cp /proc/%d/exe a.debug",
              THROWS, THROWS, getpid());
    cr_assert_not(vt_image_has_dwarf(round_trip("a", "true")));
}

Test(image, the_c_library_has_its_best_aliases)
{
    struct vt_image *image = round_trip(LIBC, "true");

    cr_assert(vt_image_has_dwarf(image), "libc6-dbg is not installed");
    cr_assert_str_eq(vt_image_function_name(image, only(image, "__libc_free")), "free");
    cr_assert_str_eq(vt_image_function_name(image, only(image, "__libc_read")), "read");
    cr_assert(only(image, "strlen")->resolver);
    cr_assert_geq(vt_image_find_functions(image, "strlen@plt")->len, 1);
    cr_assert_gt(check_frames(image, LIBC, "malloc"), 1);
}

Test(image, a_call_in_a_try_block_has_a_landing_pad)
{
    struct vt_image *image = round_trip(THROWS, "true");
    const char *after = "objdump -d %s | grep -A1 'call.*<%s' | awk 'END {print $1}'";
    uint64_t tried = strtoull(vt_run_ok(after, THROWS, "_ZN4shop4Till5check").out, NULL, 16);
    uint64_t plain = strtoull(vt_run_ok(after, THROWS, "printf").out, NULL, 16);
    uint64_t pad = vt_image_landing_pad(image, tried);

    cr_assert_eq(vt_image_function_at(image, pad).function, only(image, "main"));
    cr_assert_eq(vt_image_landing_pad(image, plain), 0);
}

Test(image, an_edited_source_is_noticed)
{
    const char *text = "int main(void) { return 0; }\n";
    char *path = g_canonicalize_filename("a.c", NULL);

    cr_assert(g_file_set_contents(path, text, -1, NULL));
    vt_run_ok("gcc -g a.c");
    round_trip("a.out", "true");
    cr_assert_eq(vt_images_check_source(read_images(), path, text, strlen(text)), VT_SOURCE_SAME);
    cr_assert_eq(vt_images_check_source(read_images(), path, text, strlen(text) - 1),
                 VT_SOURCE_CHANGED);
}

Test(image, a_truncated_file_has_no_code)
{
    vt_run_ok("cp %s library", LIBC);

    struct vt_image *image = vt_image_open("library", NULL);
    uint64_t entry = only(image, "qsort")->entry;
    size_t size = 1;

    vt_run_ok("truncate -s 100 library");
    cr_assert_null(vt_image_code(image, entry, &size));
}

Test(image, damage_is_survived)
{
    GRand *random = g_rand_new_with_seed(5);
    size_t functions = 0;
    char *original;
    size_t size;

    cr_assert(g_file_get_contents(THROWS, &original, &size, NULL));
    for (int round = 0; round < 100; round++) {
        g_autofree char *bytes = g_memdup2(original, size);

        for (int i = 0; i < 40; i++)
            bytes[g_rand_int_range(random, 0, (int)size)] = (char)g_rand_int(random);
        g_file_set_contents_full("damaged", bytes, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL);

        g_autoptr(vt_image) image = vt_image_open("damaged", NULL);
        size_t count;
        const struct vt_function *all = vt_image_functions(image, &count);
        struct vt_source_frame frame;

        for (size_t i = 0; i < count; i++, functions++) {
            cr_assert_not_null(vt_image_function_name(image, &all[i]));
            vt_image_frames(image, all[i].entry + 20, &frame, 1);
            vt_image_landing_pad(image, all[i].entry + 20);
        }
    }
    cr_assert_gt(functions, 1000);
}

static bool read_own_memory(G_GNUC_UNUSED void *data, uint64_t address, uint64_t *value)
{
    memcpy(value, (void *)address, sizeof(*value));
    return true;
}

static struct vt_image *locate_own_code(G_GNUC_UNUSED void *data, uint64_t address,
                                        uint64_t *file_offset)
{
    struct link_map *map;
    Dl_info info;

    if (!dladdr1((void *)address, &info, (void **)&map, RTLD_DL_LINKMAP))
        return NULL;

    struct vt_image *image = vt_image_open(*map->l_name ? map->l_name : "/proc/self/exe", NULL);

    return vt_image_file_offset(image, address - map->l_addr, file_offset) ? image : NULL;
}

static void compare_stacks(G_GNUC_UNUSED int signal)
{
    static const int numbers[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15};
    struct vt_unwind_target target = {.read = read_own_memory, .locate = locate_own_code};
    ucontext_t context;
    void *expected[64];
    uint64_t returns[64];
    int count = backtrace(expected, G_N_ELEMENTS(expected));

    getcontext(&context);
    target.pc = context.uc_mcontext.gregs[REG_RIP];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        target.registers[i] = context.uc_mcontext.gregs[numbers[i]];
    cr_assert_gt(count, 5);
    cr_assert_eq(vt_unwind(&target, returns, G_N_ELEMENTS(returns)), (size_t)count - 1);
    cr_assert_arr_eq(returns, expected + 1, (count - 1) * sizeof(*returns));
}

Test(image, unwinding_passes_a_signal_frame_as_backtrace_does)
{
    struct sigaction action = {.sa_handler = compare_stacks};

    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
}
