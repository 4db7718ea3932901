test_needs += [
  executable('dump', 'dump.c', dependencies: decoder_dep),
  executable('holes', 'holes.c', 'packets.c', dependencies: decoder_dep),
  executable('flows', 'programs/flows.c', c_args: '-O2'),
  executable('throws', 'programs/throws.cc', cpp_args: '-O2'),
]

suites += {'decoder': {
  'sources': files('hardware.c', 'packets.c', 'profiles.c', 'scripted.c', 'stacks.c', 'support.c'),
  'dependencies': [support_dep, decoder_dep]}}
