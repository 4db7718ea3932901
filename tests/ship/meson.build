suites += {'ship': {'sources': files('ship.c'), 'dependencies': support_dep}}
