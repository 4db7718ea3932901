project('agent', 'c', license: 'MIT', default_options: ['c_std=gnu11', 'warning_level=2'])

include = include_directories('.')
agent_format_dep = declare_dependency(include_directories: include)

if host_machine.cpu_family() == 'x86_64'
  jdk = '/usr/lib/jvm/java-17-openjdk-amd64/include'

  # It is loaded into other people's processes, so it takes no sanitiser and exports two symbols.
  library = shared_module('vtrace-agent', 'agent.c', 'channel.c', 'classes.c', 'code.c', 'hotspot.c',
    include_directories: include_directories(jdk, jdk / 'linux', is_system: true),
    c_args: ['-D_GNU_SOURCE', '-Wno-missing-field-initializers'],
    link_args: ['-s', '-Wl,-z,now', '-Wl,-z,nodelete'],
    gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=2', 'b_sanitize=none', 'b_coverage=false', 'b_lto=false'])

  embedded = custom_target('image.o', input: ['image.S', library], output: 'image.o',
    command: [find_program('as'), '-I@OUTDIR@', '@INPUT0@', '-o', '@OUTPUT@'])
  agent_dep = declare_dependency(link_with: static_library('agent-image', embedded))
else
  agent_dep = declare_dependency()
endif
