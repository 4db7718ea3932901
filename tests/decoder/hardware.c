/* Packets that only hardware writes, over a few instructions. */
#include <fcntl.h>

#include "lib/perf/format.h"
#include "tests/decoder/packets.h"
#include "tests/decoder/support.h"

TestSuite(hardware, .init = vt_enter_scratch, .fini = vt_leave_scratch);

#define BASE 0x1000
#define SPACE 1

struct fixture {
    struct vt_writer *writer;
    struct vt_test_packets *packets;
    uint64_t positions[3];
};

/* Starts a recording of @source at BASE. Threads 7 and 8 run it; so does stream 1, for thread 7. */
static struct fixture start(const char *source)
{
    struct fixture fixture = {vt_writer_new(creat("vtrace.data", 0600), 0, NULL, NULL),
                              vt_test_packets_new()};
    char *code;
    size_t size;

    vt_run_ok("printf '%%s\\n' '.intel_syntax noprefix' '%s' | as -o code.o && objcopy -O binary "
              "-j .text code.o code",
              source);
    cr_assert(g_file_get_contents("code", &code, &size, NULL));
    vt_writer_record(fixture.writer, VT_RECORD_CODE, &(struct vt_code_record){0, BASE, SPACE},
                     sizeof(struct vt_code_record), code, size);
    for (uint32_t tid = 7; tid <= 8; tid++)
        vt_writer_record(fixture.writer, VT_RECORD_THREAD,
                         &(struct vt_thread_record){0, 7, tid, SPACE},
                         sizeof(struct vt_thread_record), NULL, 0);
    return fixture;
}

static void add_stream(struct fixture *fixture, uint32_t id, uint32_t tid)
{
    struct vt_stream_record stream = {id,  VT_SOURCE_INTEL_PT, VT_ARCH_X86_64,
                                      tid, .cpu = id,          .time_mult = 1};

    vt_writer_record(fixture->writer, VT_RECORD_STREAM, &stream, sizeof(stream), NULL, 0);
}

static void end_piece(struct fixture *fixture, uint32_t stream)
{
    vt_test_packets_write(
        fixture->packets, fixture->writer,
        (struct vt_chunk_header){VT_CHUNK_TRACE, stream, fixture->positions[stream]++});
}

static void finish(struct fixture *fixture)
{
    vt_writer_record(fixture->writer, VT_RECORD_END, &(struct vt_end_record){0},
                     sizeof(struct vt_end_record), NULL, 0);
    cr_assert(vt_writer_close(fixture->writer, NULL));
}

static void finish_thread(struct fixture *fixture)
{
    add_stream(fixture, 1, 7);
    end_piece(fixture, 1);
    finish(fixture);
}

static void stop_at(struct vt_test_packets *packets, uint64_t address)
{
    vt_put_ip(packets, ppt_fup, address);
    vt_put_ip(packets, ppt_tip_pgd, 0);
}

/* Each instruction as its offset in hexadecimal, with a question mark if it is inferred. */
static char *listed(const char *options)
{
    return vt_run_ok(VT_DUMP " --list %s vtrace.data | awk '{ printf \"%%s%%s \", substr($1, 3), "
                             "NF == 3 ? \"?\" : \"\" }'",
                     options)
        .out;
}

static void assert_listed(const char *expected)
{
    cr_assert_str_eq(listed(""), expected, "fast: %s", listed(""));
    cr_assert_str_eq(listed("-r"), expected, "reference: %s", listed("-r"));
}

Test(hardware, deferred_targets_follow_a_long_tnt)
{
    struct fixture fixture = start("1: jmp rax; 2: jnz 1b; nop");
    const unsigned trips = 20000;

    vt_put_sync(fixture.packets, 1, BASE);
    for (unsigned i = 0; i < trips / 2; i++) {
        vt_put(fixture.packets, (struct pt_packet){i % 2 ? ppt_tnt_64 : ppt_tnt_8,
                                                   .payload.tnt = {2, i + 1 < trips / 2 ? 3 : 2}});
        vt_put(fixture.packets,
               (struct pt_packet){ppt_tip, .payload.ip = {pt_ipc_update_16, BASE + 2}});
        vt_put(fixture.packets,
               (struct pt_packet){ppt_tip, .payload.ip = {pt_ipc_update_16, BASE + 2}});
    }
    stop_at(fixture.packets, BASE + 5);
    finish_thread(&fixture);
    vt_assert_contains(vt_dump("", "^instructions"), "instructions 40001 exact=1");
    cr_assert_str_eq(vt_dump("-e -u", "."), vt_dump("-e -u -r", "."));
}

Test(hardware, an_interrupt_within_a_block_changes_no_path)
{
    struct fixture fixture = start("1: nop; nop; nop; jnz 1b; nop");

    vt_put_sync(fixture.packets, 1, BASE);
    for (unsigned i = 0; i < 9; i++) {
        if (i % 3 == 1) {
            stop_at(fixture.packets, BASE + 2);
            vt_put_ip(fixture.packets, ppt_tip_pge, BASE + 2);
        }
        vt_put_bit(fixture.packets, i < 8);
    }
    stop_at(fixture.packets, BASE + 6);
    finish_thread(&fixture);
    vt_assert_contains(vt_dump("-p", "^path"), "header-back count=7 instructions=4 1000-1005\n");
    vt_assert_contains(vt_dump("-l", "^loop"), "entries=1 iterations=9 ");
}

Test(hardware, a_piece_goes_on_from_where_the_last_one_ended)
{
    struct fixture fixture = start("jz 1f; 1: nop; jmp 2f; hlt; 2: nop; nop; ret");

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put_bit(fixture.packets, true);
    end_piece(&fixture, 1);
    vt_put_sync(fixture.packets, 2, BASE + 7);
    stop_at(fixture.packets, BASE + 8);
    finish_thread(&fixture);
    assert_listed("00 02 03 06 07 ");
}

Test(hardware, a_thread_is_followed_from_cpu_to_cpu)
{
    struct fixture fixture = start("nop; nop; nop; nop; nop; nop; nop; nop");
    const struct {
        uint64_t time_ns;
        uint32_t cpu, tid, from, to;
    } turns[] = {{100, 1, 7, 0, 2},
                 {300, 1, 8, 3, 5},
                 {500, 1, 7, 4, 6},
                 {100, 2, 8, 0, 3},
                 {300, 2, 7, 2, 4}};

    for (size_t i = 0; i < G_N_ELEMENTS(turns); i++) {
        struct vt_switch_record record = {turns[i].time_ns - 10, turns[i].cpu, turns[i].tid};

        vt_writer_record(fixture.writer, VT_RECORD_SWITCH, &record, sizeof(record), NULL, 0);
        vt_put_sync(fixture.packets, turns[i].time_ns, 0);
        vt_put_ip(fixture.packets, ppt_tip_pge, BASE + turns[i].from);
        stop_at(fixture.packets, BASE + turns[i].to);
        if (i + 1 == G_N_ELEMENTS(turns) || turns[i + 1].cpu != turns[i].cpu) {
            add_stream(&fixture, turns[i].cpu, 0);
            end_piece(&fixture, turns[i].cpu);
        }
    }
    finish(&fixture);
    cr_assert_str_eq(
        vt_run_ok(VT_DUMP " --list vtrace.data | awk '$2 == 7 { printf \"%%s \", $1 }'").out,
        "1000 1001 1002 1003 1004 1005 ");
    cr_assert_str_eq(vt_dump("-u", "^(thread|gap)"), "thread 8 5\nthread 7 6\n");
}

Test(hardware, missing_code_is_a_named_gap_that_ends_at_the_next_address)
{
    struct fixture fixture = start("call rax; nop; nop");

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put_ip(fixture.packets, ppt_tip, 0x5000);
    vt_put_bit(fixture.packets, false);
    vt_put_ip(fixture.packets, ppt_tip, 0x6000);
    vt_put_ip(fixture.packets, ppt_tip, BASE + 2);
    stop_at(fixture.packets, BASE + 4);
    finish_thread(&fixture);
    cr_assert_str_eq(listed(""), "00 02 03 ");
    cr_assert_str_eq(vt_dump("", "^gap"), "gap no code is known at 0x5000\n");
}

/* An overflow after the first instruction of @source, a branch, which ends at offset @resumed. */
static void overflow(const char *source, uint64_t resumed)
{
    struct fixture fixture = start(source);

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put_bit(fixture.packets, false);
    vt_put(fixture.packets, (struct pt_packet){ppt_ovf});
    vt_put_ip(fixture.packets, ppt_fup, BASE + resumed);
    stop_at(fixture.packets, BASE + resumed + 1);
    finish_thread(&fixture);
}

Test(hardware, the_only_way_through_a_gap_is_inferred_and_counted_apart)
{
    overflow("jz 1f; nop; jz 2f; 1: ud2; 2: nop; nop; ud2", 8);
    cr_assert_str_eq(listed(""), "00 02? 03? 07? 08 ");
    vt_assert_contains(vt_dump("", "^instructions"), "instructions 2 exact=0 inferred=3");
}

Test(hardware, a_gap_with_two_ways_through_stays_empty)
{
    overflow("jz 1f; nop; jz 2f; 1: nop; nop; 2: nop; nop; ud2", 8);
    cr_assert_str_eq(listed(""), "00 08 ");
}

Test(hardware, packets_that_do_not_fit_the_code_are_a_gap)
{
    struct fixture fixture = start("jz 1f; 1: nop; nop");

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put_ip(fixture.packets, ppt_tip, BASE + 2);
    stop_at(fixture.packets, BASE + 4);
    finish_thread(&fixture);
    vt_assert_contains(vt_dump("", "^gap"), "does not match the code at 0x1000");
}

Test(hardware, a_loop_with_no_decision_ends_the_walk)
{
    struct fixture fixture = start("1: nop; jmp 1b");

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put_bit(fixture.packets, true);
    finish_thread(&fixture);
    vt_assert_contains(vt_run_ok("timeout 20 " VT_DUMP " vtrace.data").out,
                       "does not match the code");
}

Test(hardware, ptwrite_is_a_value)
{
    struct fixture fixture = start("nop; ptwrite rax; nop");

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put(fixture.packets, (struct pt_packet){ppt_ptw, .payload.ptw = {4711, 1}});
    stop_at(fixture.packets, BASE + 7);
    finish_thread(&fixture);
    assert_listed("00 01 06 ");
    vt_assert_contains(vt_run_ok("vtrace report values").out, "4711");
    vt_assert_contains(vt_run_ok("vtrace report values --decoder reference").out, "4711");
}

Test(hardware, code_may_change_its_width)
{
    struct fixture fixture = start("nop; retf; .code32; inc eax; inc eax; nop");

    vt_put_sync(fixture.packets, 1, BASE);
    vt_put(fixture.packets,
           (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec = {.csd = 1}}});
    vt_put_ip(fixture.packets, ppt_tip, BASE + 2);
    stop_at(fixture.packets, BASE + 5);
    finish_thread(&fixture);
    assert_listed("00 01 02 03 04 ");
}

/* Any packets at all, over code with every kind of branch, give gaps and never a crash or a hang.
 */
Test(hardware, random_packets_do_no_harm)
{
    static const enum pt_packet_type addressed[] = {ppt_tip, ppt_tip,     ppt_tip,
                                                    ppt_fup, ppt_tip_pge, ppt_tip_pgd};
    struct fixture fixture =
        start("1: nop; jz 2f; call 3f; 2: jnz 1b; jmp rax; 3: call rax; jc 3b; syscall; "
              "ptwrite eax; jo 1b; ret; int3; iretq; call 1b; ret");
    GRand *random = g_rand_new_with_seed(1);

    for (uint64_t i = 0; i < 60000; i++) {
        unsigned choice = g_rand_int_range(random, 0, 100);
        uint64_t address = BASE + g_rand_int_range(random, 0, 42);

        if (i % 3000 == 2999)
            end_piece(&fixture, i / 3000 % 2 + 1);
        if (i % 3000 == 2999 || choice < 2)
            vt_put_sync(fixture.packets, i * 500, choice % 2 ? address : 0);
        else if (choice < 3)
            vt_put(fixture.packets, (struct pt_packet){ppt_ovf});
        else if (choice < 4)
            vt_put(fixture.packets, (struct pt_packet){ppt_ptw, .payload.ptw = {i}});
        else if (choice < 35)
            vt_put_ip(fixture.packets, addressed[choice % G_N_ELEMENTS(addressed)], address);
        else
            vt_put_bit(fixture.packets, choice % 3);
    }
    add_stream(&fixture, 1, 7);
    add_stream(&fixture, 2, 0);
    for (uint32_t i = 0; i < 3000; i++)
        vt_writer_record(fixture.writer, VT_RECORD_SWITCH,
                         &(struct vt_switch_record){i * 10000ULL, 2, 7 + i % 2},
                         sizeof(struct vt_switch_record), NULL, 0);
    finish(&fixture);
    for (int reference = 0; reference < 2; reference++) {
        const char *flag = reference ? "-r" : "";

        vt_assert_contains(vt_dump(g_strconcat(flag, " -epl", NULL), "^instructions"), "exact=0");
        vt_run_ok("timeout 60 " VT_DUMP " %s --list --frames --recover vtrace.data >/dev/null",
                  flag);
    }
}
