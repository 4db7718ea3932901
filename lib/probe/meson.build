sources += files(
  'abi.c', 'expression.c', 'field.c', 'globals.c', 'java.c', 'location.c', 'nearest.c', 'object.c', 'offers.c',
  'planner.c', 'point.c', 'request.c', 'scan.c', 'site.c', 'spec.c', 'types.c', 'usdt.c',
  'variables.c')
