suites += {'lib': {'sources': files('recording.c', 'units.c'), 'dependencies': support_dep}}
