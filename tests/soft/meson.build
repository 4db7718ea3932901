threads = dependency('threads')
foreach name : ['abrupt', 'blocked', 'busy', 'changing', 'crowd', 'mixed', 'phases', 'relay',
                'sandbox', 'signals']
  test_needs += executable(name, 'programs' / name + '.c', dependencies: threads, pie: true)
endforeach
foreach name, answer : {'first_answer': 1, 'other_answer': 2}
  test_needs += shared_module(name, 'programs/plugin.c',
                              c_args: ['-DNAME=' + name, '-DANSWER=@0@'.format(answer)])
endforeach
test_needs += [
  executable('unwinding', 'programs/unwinding.cc'),
  executable('busy-asan', 'programs/busy.c', override_options: 'b_sanitize=address'),
]

suites += {'soft': {
  'sources': files('attach.c', 'failures.c', 'harmless.c', 'phases.c', 'target.c'),
  'dependencies': support_dep,
}}
