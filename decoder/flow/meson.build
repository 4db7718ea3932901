sources += files(
  'atlas.c', 'cells.c', 'clock.c', 'flow.c', 'frames.c', 'guess.c', 'loops.c', 'paths.c', 'plan.c', 'pool.c',
  'recover.c', 'replay.c', 'results.c', 'resume.c', 'route.c', 'ruts.c', 'stack.c', 'dict.c',
  'track.c', 'tree.c')
