small = ['-O1', '-g', '-nostdlib', '-Wl,--build-id,-z,noseparate-code,-z,norelro',
         '-ffile-prefix-map=@SOURCE_ROOT@=', '@INPUT@', '-o', '@OUTPUT@']
foreach arch : ['x86_64', 'aarch64']
  test_needs += custom_target(input: 'programs/specimen.c', output: 'specimen-' + arch,
    command: [find_program(arch + '-linux-gnu-gcc'), '-static', '-Wl,-e,start', small])
endforeach
test_needs += custom_target(input: 'programs/specimen.cc', output: 'specimen.so',
  command: [find_program('g++'), '-shared', '-fPIC', small])

targets = []
foreach name : ['recording', 'perf', 'folder', 'pt', 'log', 'specs', 'elf', 'metrics', 'bytecode']
  targets += 'X(@0@)'.format(name)
endforeach
fuzz_sources = files('imports.c', 'languages.c', 'log.c', 'main.c', 'pt.c', 'recording.c',
                     'values.c')
fuzz_sources += configure_file(output: 'targets.h',
                               configuration: {'VT_FUZZ_TARGETS(X)': ' '.join(targets)})

# Only the sanitized build can link it, but the linter needs to know of it in any.
executable('fuzz', fuzz_sources, dependencies: cli_dep, build_by_default: false,
  link_args: ['-fsanitize=fuzzer',
              '-Wl,--wrap=vt_output_new_piece,--wrap=vt_output_new_operands,--wrap=vt_output_add'])
