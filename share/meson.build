install_data('vtrace.bash', rename: 'vtrace', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('vtrace.zsh', rename: '_vtrace', install_dir: get_option('datadir') / 'zsh/site-functions')
install_subdir('../docs', install_dir: get_option('datadir') / 'doc/vtrace')
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: get_option('datadir') / 'doc/vtrace')

# The man pages are made from --help, so a cross build has none.
if not meson.is_cross_build()
  foreach command : [''] + commands
    custom_target(output: command == '' ? 'vtrace.1' : 'vtrace-@0@.1'.format(command), capture: true,
      command: [find_program('../scripts/man-page'), vtrace, command],
      install: true, install_dir: get_option('mandir') / 'man1')
  endforeach
endif
