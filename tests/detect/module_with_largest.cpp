// Linked with the Python module's own objects, this gives that module one more row in its catalog.
#include "largest_check.hpp"

namespace {

[[maybe_unused]] const bool added = ringfault::test::add_largest_check();

}  // namespace
