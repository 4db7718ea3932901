project('vtrace', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
# The soft source and libipt exist only for x86-64.
on_x86 = host_machine.cpu_family() == 'x86_64'

add_project_arguments(
  '-D_GNU_SOURCE', '-DG_LOG_DOMAIN="vtrace"', '-DVT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wmissing-prototypes', '-Wvla', '-Wno-missing-field-initializers',
  language: 'c')

root = include_directories('.')
embed = find_program('scripts/embed')
capture_dep = subproject('capture').get_variable('capture_dep')

# Each folder adds its files to its layer's `sources`, and the libraries they need to `deps`.
subdir('lib')
subdir('collector')
subdir('decoder')
subdir('cli')
if get_option('tests')
  subdir('tests')
endif
