optimised = {'override_options': ['optimization=2', 'debug=true'], 'c_args': '-Wno-missing-prototypes'}

test_needs += [
  executable('throws', 'programs/throws.cc', kwargs: optimised),
  executable('planted', 'programs/planted.c', kwargs: optimised, link_args: '-Wl,-z,now'),
  executable('caller', 'programs/caller.c', kwargs: optimised),
  executable('spikes', 'programs/spikes.c', kwargs: optimised),
  executable('sorter', 'programs/sorter.c', kwargs: optimised, link_args: '-static'),
]

# The tests build these with each compiler. This only makes them known to the linter.
static_library('typed', 'programs/typed.c', 'programs/typed.cc', kwargs: optimised,
  build_by_default: false)

suites += {'values': {
  'sources': files('image.c', 'profiles.c', 'specs.c', 'stamps.c', 'typed.c', 'uprobes.c', 'why.c'),
  'dependencies': [support_dep, collector_dep, decoder_dep, stepper_dep]}}
