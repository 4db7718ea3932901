foreach name : ['planted', 'forms', 'sweeps']
  test_needs += executable(name, 'programs' / name + '.c', c_args: ['-O1', '-g'],
                           dependencies: [dependency('threads'), cc.find_library('m')])
endforeach
test_needs += executable('model', 'model.c',
                         dependencies: [libvtrace_dep, dependency('glib-2.0', include_type: 'system')])
test_needs += executable('straddles', meson.project_source_root() / 'docs/examples/straddles.c',
                         dependencies: libvtrace_dep)

suites += {'memory': {'sources': files('memory.c'), 'dependencies': support_dep}}
