#pragma once

#include "ringfault/cli/suite/case_result.hpp"

namespace ringfault::cli {

// One <testsuite>, in the form that Jenkins, GitLab and GitHub's reporters read.
std::string to_junit(const std::vector<CaseResult>& cases);

}  // namespace ringfault::cli
