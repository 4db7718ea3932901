project('capture', 'c', license: 'MIT')

capture_dep = declare_dependency(include_directories: include_directories('.'))
