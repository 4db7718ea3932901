project('runtime', 'c', license: 'MIT', default_options: ['c_std=gnu11', 'warning_level=2'])

capture_dep = subproject('capture').get_variable('capture_dep')
script = files('runtime.ld')

linked = executable('runtime.elf', 'gates.S', 'channel.c', 'main.c', 'sample.c', 'watch.c',
  'operands.c', 'window.c',
  dependencies: capture_dep,
  c_args: ['-ffreestanding', '-mgeneral-regs-only', '-fPIE', '-fno-stack-protector',
           '-fcf-protection=none', '-fno-asynchronous-unwind-tables', '-fno-strict-aliasing',
           '-Wno-missing-field-initializers'],
  link_args: ['-nostdlib', '-static', '-Wl,--build-id=none', '-Wl,-e,0',
              '-Wl,-T,' + meson.current_source_dir() / 'runtime.ld'],
  link_depends: script,
  override_options: ['optimization=2', 'b_sanitize=none', 'b_coverage=false', 'b_lto=false'])

image = custom_target('runtime.bin', input: linked, output: 'runtime.bin',
  command: [find_program('objcopy'), '-O', 'binary', '-j', '.text', '@INPUT@', '@OUTPUT@'])

# The compiler's dependency file does not list what .incbin reads, so this step names it.
embedded = custom_target('image.o', input: ['image.S', image], output: 'image.o',
  command: [find_program('as'), '-I@OUTDIR@', '@INPUT0@', '-o', '@OUTPUT@'])

runtime_dep = declare_dependency(
  include_directories: include_directories('.'),
  link_with: static_library('image', embedded),
  dependencies: capture_dep)
