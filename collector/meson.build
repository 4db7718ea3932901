sources = files('attach.c', 'budget.c', 'destination.c', 'filter.c', 'flight.c', 'launch.c', 'markers.c', 'metrics.c', 'perf_map.c', 'preamble.c',
                'process.c', 'record.c', 'sources.c', 'supervisor.c')
deps = [lib_dep]

foreach folder : ['soft', 'perf', 'bpf', 'jvm']
  subdir(folder)
endforeach

collector_dep = declare_dependency(
  link_with: static_library('collector', sources, dependencies: deps),
  dependencies: deps)
