test_needs += [
  executable('indexer', 'workloads/indexer.cc', cpp_args: ['-O2', '-g']),
  executable('retime', 'retime.c', dependencies: stepper_dep),
]
