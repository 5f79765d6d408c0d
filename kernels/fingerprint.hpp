#pragma once

// The definition is in core/, where the results file needs it too.
#include "ringfault/core/fingerprint.hpp"
#include "ringfault/kernels/number_formats.hpp"
