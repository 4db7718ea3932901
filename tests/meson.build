add_languages('cpp', native: false)
subdir('support')

# Each folder adds to `suites`: a name, and the keyword arguments for its executable. It also adds
# the programs that its tests run to `test_needs`.
suites = {}
test_needs = []
foreach folder : ['lib', 'decoder', 'exact', 'soft', 'values', 'cli', 'memory', 'metrics', 'jvm',
                  'import', 'guest', 'fuzz', 'ship', 'bench']
  subdir(folder)
endforeach

# Left to itself meson sets MALLOC_PERTURB_ at random, which changes what every target runs.
foreach name, arguments : suites
  test(name, executable('test-' + name, kwargs: arguments), env: {'MALLOC_PERTURB_': '0'},
    args: ['--verbose', '--color=never'], depends: test_needs, timeout: 900)
endforeach
