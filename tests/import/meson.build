test_needs += custom_target('words', input: 'programs/words.c', output: 'words',
  command: [find_program('aarch64-linux-gnu-gcc'), '-O2', '-g', '-static', '-Wl,--build-id',
            '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true)
test_needs += executable('opencsd-count', 'programs/opencsd_count.c',
  dependencies: [dependency('glib-2.0', include_type: 'system'), cc.find_library('opencsd_c_api')])

suites += {'import': {
  'sources': files('arm64.c', 'checks.c', 'coresight.c', 'intel_pt.c', 'public.c'),
  'dependencies': [support_dep, decoder_dep, libipt_dep]}}
