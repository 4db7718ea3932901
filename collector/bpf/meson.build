clang = find_program('clang', native: true)
multiarch = run_command(clang, '-print-multiarch', check: true).stdout().strip()

bpf_object = custom_target('probe.o', input: 'kernel/probe.c', output: 'probe.o', depfile: 'probe.d',
  command: [clang, '--target=bpf', '-O2', '-g', '-ffreestanding', '-Wall', '-Wextra', '-Werror',
            '-Wno-missing-field-initializers', on_x86 ? [] : '-DVT_AARCH64',
            '-I', meson.project_source_root(),
            '-I', meson.project_source_root() / 'subprojects/capture',
            '-idirafter', '/usr/include' / multiarch,
            '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])

sources += custom_target('probe-bytes.h', input: bpf_object, output: 'probe-bytes.h', capture: true,
  command: [find_program('xxd', native: true), '-i'], feed: true)
sources += files('catalog.c', 'drift.c', 'family.c', 'hot.c', 'links.c', 'meters.c', 'price.c', 'program.c', 'source.c')
deps += dependency('libbpf')
