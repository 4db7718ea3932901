sources += files('bundle.c', 'finder.c', 'import.c', 'open.c', 'perf.c', 'perf_aux.c',
                 'perf_info.c', 'raw.c', 'snapshot.c')
deps += [dependency('json-c', include_type: 'system'), dependency('dl')]
