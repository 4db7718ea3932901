libvtrace = shared_library('vtrace', 'vtrace.c', dependencies: decoder_dep,
  link_args: ['-Wl,--exclude-libs,ALL'], version: '0.1.0', install: true)
install_headers('vtrace.h')
import('pkgconfig').generate(name: 'vtrace', filebase: 'vtrace',
  description: 'Paths, values and operands from vtrace recordings',
  libraries: ['-L${libdir}', '-lvtrace'])
libvtrace_dep = declare_dependency(link_with: libvtrace, include_directories: include_directories('.'))
