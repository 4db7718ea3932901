support_deps = [lib_dep, dependency('criterion', include_type: 'system'),
                dependency('json-c', include_type: 'system'),
                dependency('gio-2.0', include_type: 'system')]
support_args = ['-DVT_BUILD_DIR="@0@"'.format(meson.project_build_root()),
                '-DVT_SOURCE_DIR="@0@"'.format(meson.project_source_root())]

support_dep = declare_dependency(
  link_with: static_library('support', 'run.c', 'rows.c', c_args: support_args,
                            dependencies: support_deps),
  compile_args: support_args,
  dependencies: support_deps)
