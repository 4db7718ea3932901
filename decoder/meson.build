sources = []
deps = [lib_dep]

foreach folder : ['flow', 'pt', 'etm', 'import', 'values', 'views', 'memory', 'metrics', 'jvm']
  subdir(folder)
endforeach

sources += files('model.c', 'space.c')

decoder_dep = declare_dependency(
  link_with: static_library('vtdecoder', sources, dependencies: deps,
                            c_args: on_x86 ? ['-mpopcnt'] : []),
  dependencies: deps)

subdir('public')
