sources += files('evaluator.c', 'feed.c', 'interpreter.c', 'replay.c', 'rows.c', 'totals.c')
