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

# Meson's own b_sanitize would also reach the code that runs inside the target. Clang's check of
# pointers refuses NULL + 0, which is where an empty GArray ends; and the alignments in wire.h
# lay out the target's mapping, which vtrace's own view of it does not share.
sanitizers = {
  'none': [],
  'address': ['-fsanitize=address,undefined,fuzzer-no-link', '-fno-sanitize-recover=all',
              '-fno-sanitize=pointer-overflow,alignment'],
  'thread': ['-fsanitize=thread'],
}[get_option('sanitize')]
add_project_arguments(sanitizers, language: 'c')
add_project_link_arguments(sanitizers, language: 'c')

root = include_directories('.')
embed = find_program('scripts/embed')
capture_dep = subproject('capture').get_variable('capture_dep')

# Each folder adds its files to its layer's `sources`, and the libraries they need to `deps`.
subdir('lib')
subdir('collector')
subdir('decoder')
subdir('cli')
subdir('share')
if get_option('tests')
  subdir('tests')
endif
