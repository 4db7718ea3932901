/* The shape of known.S. Its entry point is drive(), and walk() and hop() follow at even steps. */
#pragma once

#define KNOWN_SPACING 64
#define KNOWN_WALK_TRIPS 20
#define KNOWN_HOP_TRIPS 3

/* The instructions in one call. */
#define KNOWN_COST(trips) (2 * (trips) + 2)
