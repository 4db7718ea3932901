sources += files('builder.c', 'calls.c', 'members.c', 'nodes.c', 'places.c', 'program.c')

sources += custom_target(input: 'grammar.y', output: ['grammar.c', 'grammar.h'],
  command: [find_program('bison'), '-Wall', '--header=@OUTPUT1@', '-o', '@OUTPUT0@', '@INPUT@'])
sources += custom_target(input: 'lexer.l', output: 'lexer.c',
  command: [find_program('flex'), '-o', '@OUTPUT@', '@INPUT@'])

# They are built in, so that they work from anywhere. The installed copies are there to be read.
foreach name : ['io', 'alloc', 'locks', 'calls']
  file = 'installed' / name + '.vtm'
  sources += custom_target(input: file, output: name + '.c', capture: true,
                           command: [embed, 'vt_metrics_' + name, '@INPUT@'])
  install_data(file, install_dir: get_option('datadir') / 'vtrace' / 'metrics')
endforeach
