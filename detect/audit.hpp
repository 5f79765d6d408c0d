#pragma once

#include "ringfault/detect/scoring/audit.hpp"
