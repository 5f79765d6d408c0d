// Linked with the Python module's own objects, this gives that module more rows in its catalog.
#include "largest_check.hpp"

namespace {

// "other_seal" is `seal` in all but its name, so the guard must treat the two alike.
bool add_renamed_checks() {
  for (const char* name : {"nonfinite", "seal"}) {
    ringfault::CheckDefinition copy = ringfault::definition_of(name);
    copy.name = "other_" + copy.name;
    copy.is_default = false;
    ringfault::add_to_catalog(copy);
  }
  return true;
}

[[maybe_unused]] const bool added = ringfault::test::add_largest_check() && add_renamed_checks();

}  // namespace
