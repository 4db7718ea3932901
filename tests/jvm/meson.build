jdk = '/usr/lib/jvm/java-17-openjdk-amd64'

test_needs += shared_module('oracle', 'oracle.c',
  include_directories: include_directories(jdk / 'include', jdk / 'include/linux', is_system: true))
test_needs += custom_target(input: ['programs/Busy.java', 'programs/Flows.java'],
  output: ['Busy.class', 'Flows.class'],
  command: [find_program(jdk / 'bin/javac'), '-g', '-d', '@OUTDIR@', '@INPUT@'])

suites += {'jvm': {'sources': files('jvm.c', '../soft/target.c'), 'dependencies': support_dep}}
