/* The soft source: a binary translator that writes Intel PT. See docs/soft.md. */
#pragma once

#include "collector/source.h"

extern const struct vt_source_ops vt_soft_source;
