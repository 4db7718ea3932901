test_needs += [
  executable('player', 'player.c', include_directories: root, link_args: ['-static', '-Wl,-S']),
  custom_target(output: 'simulator.ko',
    command: [find_program('build-module'), '@OUTDIR@'],
    depend_files: files('module/Kbuild', 'module/packets.c', 'module/pmu.c', 'module/round.h',
                        'module/simulator.h', 'module/sysfs.c')),
]

# The player maps the first pages, in which addresses and file offsets are the same. Each has the
# layout that is usual for its architecture.
foreach arch, layout : {'x86_64': 'separate-code', 'aarch64': 'noseparate-code'}
  test_needs += custom_target(input: 'known.S', output: 'known-' + arch, depend_files: 'known.h',
    command: [find_program(arch + '-linux-gnu-gcc'), '-nostdlib', '-shared', '-Wl,-e,drive',
              '-Wl,-z,noexecstack,-z,' + layout, '@INPUT@', '-o', '@OUTPUT@'])
endforeach

suites += {'guest': {'sources': files('attributes.c', 'collect.c', 'failures.c', 'results.c'),
                     'dependencies': support_dep}}
