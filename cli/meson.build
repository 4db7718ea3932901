sources = []
deps = [lib_dep, collector_dep, decoder_dep,
        dependency('json-c', include_type: 'system')]

# Each folder adds the names of its `vt_NAME_command` and `vt_NAME_view` definitions to these lists,
# whose order is that of --help.
commands = []
views = []
foreach folder : ['base', 'table', 'reading', 'record', 'report', 'html', 'script', 'export', 'diff',
                  'import', 'values', 'memory', 'metrics', 'doctor']
  subdir(folder)
endforeach

registry = configuration_data()
foreach macro, names : {'VT_COMMANDS(X)': commands, 'VT_VIEWS(X)': views}
  entries = []
  foreach name : names
    entries += 'X(@0@)'.format(name)
  endforeach
  registry.set(macro, ' '.join(entries))
endforeach
configure_file(output: 'registry.h', configuration: registry)

cli_dep = declare_dependency(link_with: static_library('cli', sources, dependencies: deps),
                             dependencies: deps)
vtrace = executable('vtrace', 'main.c', dependencies: cli_dep, install: true)
