#pragma once

#include "ringfault/testing/suite/case_result.hpp"

namespace ringfault {

// One <testsuite>, in the form that Jenkins, GitLab and GitHub's reporters read.
std::string to_junit(const std::vector<CaseResult>& cases);

}  // namespace ringfault
