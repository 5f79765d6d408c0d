#pragma once

#include "ringfault/recover/nodes/operations_plan.hpp"
