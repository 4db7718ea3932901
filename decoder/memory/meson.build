sources += files('accesses.c', 'cache.c', 'findings.c', 'loads.c', 'locality.c', 'objects.c', 'reuse.c',
                 'shadow.c', 'simulator.c', 'trivial.c', 'waste.c')
