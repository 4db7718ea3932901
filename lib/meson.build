sources = []
deps = [dependency('glib-2.0', include_type: 'system'), dependency('threads'),
        cc.find_library('m'), capture_dep]

foreach folder : ['base', 'recording', 'image', 'code', 'java', 'probe', 'metrics', 'pt', 'perf']
  subdir(folder)
endforeach

lib_dep = declare_dependency(
  link_with: static_library('vtlib', sources, include_directories: root, dependencies: deps),
  include_directories: root,
  dependencies: deps)
