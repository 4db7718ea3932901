test_needs += [
  executable('dump', 'dump.c', dependencies: decoder_dep),
  executable('holes', 'holes.c', 'packets.c', dependencies: decoder_dep),
  executable('flows', 'programs/flows.c', c_args: '-O2'),
  executable('throws', 'programs/throws.cc', cpp_args: '-O2'),
]

# Only the build with TSan can link it, but the linter needs to know of it in any.
executable('dump-races', 'dump.c', 'locks.c', dependencies: decoder_dep, build_by_default: false,
  link_args: '-Wl,--wrap=' + ',--wrap='.join([
    'g_mutex_lock', 'g_mutex_unlock', 'g_cond_wait', 'g_once_init_enter', 'g_once_init_leave',
    'g_async_queue_push_front', 'g_async_queue_try_pop']))

suites += {'decoder': {
  'sources': files('hardware.c', 'packets.c', 'profiles.c', 'scripted.c', 'stacks.c', 'support.c'),
  'dependencies': [support_dep, decoder_dep]}}
