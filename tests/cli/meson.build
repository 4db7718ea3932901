# The tests know these programs' loops, so the compiler may not reshape them.
plain = {'c_args': ['-O1', '-g']}
foreach name : ['batch', 'odd_names', 'server', 'shop']
  test_needs += executable(name, 'programs' / name + '.c', kwargs: plain)
endforeach
test_needs += executable('batch-slower', 'programs/batch.c', c_args: plain['c_args'] + ['-DSLOWER'])

suites += {'cli': {
  'sources': files('common.c', 'exports.c', 'investigations.c', 'oracles.c', 'page.c', 'trust.c', 'usability.c',
                   'views.c'),
  'dependencies': support_dep,
}}
