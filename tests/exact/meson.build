libipt_dep = cc.find_library('ipt')

stepper_dep = declare_dependency(
  link_with: static_library('stepper', 'stepper/maps.c', 'stepper/packets.c', 'stepper/record.c',
                            'stepper/step.c', dependencies: [lib_dep, libipt_dep]),
  dependencies: [lib_dep, libipt_dep])

test_needs += [
  executable('step', 'stepper/main.c', dependencies: stepper_dep),
  executable('ptcheck', 'ptcheck.c',
             dependencies: [dependency('glib-2.0', include_type: 'system'), libipt_dep]),
  executable('shapes-pie', 'programs/shapes.c', pie: true),
  executable('shapes-fixed', 'programs/shapes.c', c_args: '-fno-pie', link_args: '-no-pie'),
  executable('shapes-static', 'programs/shapes.c', link_args: '-static'),
  executable('shapes-avx512', 'programs/shapes.c', c_args: ['-O3', '-march=skylake-avx512',
             '-mprefer-vector-width=512'], link_args: '-static'),
  executable('family', 'programs/family.c', link_args: '-static'),
]

suites += {'exact': {'sources': files('compare.c', 'doctor.c', 'exact.c', 'oracle.c', 'real.c'), 'dependencies': support_dep}}
