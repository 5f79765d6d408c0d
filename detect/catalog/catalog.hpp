#pragma once

#include <deque>

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {

// Every check that works from measurements, in the order in which they run.
const std::deque<CheckDefinition>& catalog();

// For a program that brings a check of its own. Call it before any scenario is read.
void add_to_catalog(CheckDefinition definition);

// For a name that is not in the catalog, such as that of a user's own Check, it has the defaults.
const CheckDefinition& definition_of(std::string_view check);

// The interval of a default check. Nothing for any other check.
std::optional<Step> default_interval(std::string_view check);

// Those of the checks whose score has had a new definition since that release.
std::vector<std::string> checks_redefined_since(const std::string& release,
                                                std::vector<std::string> checks);
// Reads the checks of the catalog that [checks] names. Without that table they are the default
// ones.
std::vector<CheckSettings> read_catalog_checks(const Table& root);

// These watch how ringfault's own trainer runs a step, so no other job can have them.
inline constexpr std::array kTrainerOnlyChecks{"skips", "rows", "transfers", "dispatch",
                                               "checkpoint"};

}  // namespace ringfault
