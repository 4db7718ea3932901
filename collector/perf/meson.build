sources += files('clock.c', 'coresight.c', 'event.c', 'feed.c', 'filter.c', 'intel_pt.c', 'lane.c',
                 'layout.c', 'pmu.c', 'ring.c', 'source.c', 'switches.c',
                 'trigger.c')
