if on_x86
  sources += files(
    'anchor.c', 'asm.c', 'bursts.c', 'cache.c', 'clock.c', 'companion.c', 'doze.c', 'effect.c', 'encoder.c',
    'events.c', 'excursion.c', 'inject.c', 'java.c', 'leave.c', 'memos.c', 'operand.c', 'output.c', 'pages.c',
    'phase.c', 'probes.c', 'quick.c', 'recover.c', 'regions.c', 'registers.c', 'resident.c', 'restart.c', 'samples.c', 'seccomp.c', 'seize.c', 'shapes.c', 'signals.c', 'sites.c',
    'source.c', 'space.c', 'stop.c', 'stubs.c', 'syscalls.c', 'thread.c', 'tracer.c',
    'translate.c', 'unit.c', 'walk.c')
  sources += files('hot/ballot.c', 'hot/heat.c', 'hot/route.c', 'hot/shortcut.c')
  sources += files('memory/logging.c', 'memory/moves.c', 'memory/schedule.c', 'memory/window.c')
  deps += subproject('runtime').get_variable('runtime_dep')
endif
