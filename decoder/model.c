#include "decoder/model.h"
