test_needs += executable('dump', 'dump.c', dependencies: decoder_dep)
