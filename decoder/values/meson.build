sources += files(
  'calls.c', 'condition.c', 'distinct.c', 'distribution.c', 'examples.c', 'fit.c', 'growth.c', 'join.c',
  'pairing.c', 'sample.c', 'series.c', 'why.c')
