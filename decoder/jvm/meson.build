sources += files('automaton.c', 'java.c', 'methods.c', 'projector.c', 'routes.c', 'tiers.c', 'tracker.c')
