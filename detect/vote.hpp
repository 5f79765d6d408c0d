#pragma once

#include "ringfault/detect/scoring/vote.hpp"
