test_needs += executable('workers', 'programs/workers.cc', cpp_args: ['-O2', '-g'],
                         dependencies: dependency('threads'))

suites += {'metrics': {'sources': files('language.c', 'metrics.c', '../soft/target.c'),
                       'dependencies': support_dep}}
