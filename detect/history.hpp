#pragma once

#include "ringfault/detect/scoring/history.hpp"
