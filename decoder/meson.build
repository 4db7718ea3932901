sources = []
deps = [lib_dep]

foreach folder : ['flow', 'pt', 'etm', 'import', 'profile', 'values', 'views']
  subdir(folder)
endforeach

sources += files('model.c', 'space.c')

decoder_dep = declare_dependency(
  link_with: static_library('vtdecoder', sources, dependencies: deps),
  dependencies: deps)
