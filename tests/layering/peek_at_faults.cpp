#include "ringfault/core/ids.hpp"
// The header above must be found, and the one below must not.
#include "ringfault/inject/injector.hpp"
