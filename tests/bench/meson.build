test_needs += [
  executable('indexer', 'workloads/indexer.cc', cpp_args: ['-O2', '-g']),
  executable('stalls', 'stalls.c', dependencies: lib_dep),
  executable('retime', 'retime.c', dependencies: stepper_dep),
]
test_needs += executable('stencil', 'workloads/stencil.c', dependencies: dependency('openmp'))
