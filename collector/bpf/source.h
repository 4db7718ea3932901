/*
 * Values through uprobes, beside a hardware source or alone.
 *
 * It samples what `--value` names or, with none, the default values of the hot functions in turn.
 * Under a budget, probes are attached during bursts. With no budget they stay attached if
 * `--value-period` is given, and otherwise rest now and then to bound the slowdown.
 */
#pragma once

#include "collector/source.h"

extern const struct vt_source_ops vt_uprobe_source;
