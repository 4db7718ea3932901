test_needs += executable('throws', 'programs/throws.cc',
  override_options: ['optimization=2', 'debug=true'])

suites += {'values': {'sources': files('image.c'), 'dependencies': support_dep}}
