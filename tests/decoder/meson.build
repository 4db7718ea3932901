test_needs += executable('dump', 'dump.c', dependencies: decoder_dep)
test_needs += executable('holes', 'holes.c', 'packets.c', dependencies: decoder_dep)

suites += {'decoder': {'sources': files('packets.c', 'scripted.c'),
                       'dependencies': [support_dep, decoder_dep]}}
