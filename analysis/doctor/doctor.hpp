#pragma once

#include "ringfault/analysis/doctor/baseline.hpp"
#include "ringfault/analysis/doctor/diagnosis.hpp"
#include "ringfault/analysis/doctor/settings.hpp"

namespace ringfault::doctor {

struct Context {
  Baseline baseline;
  // By the run's name; the others are the job in question.
  std::map<std::string, RunRole> roles;
};

Diagnosis diagnose(const evidence::Evidence& evidence, const Settings& settings,
                   const Context& context = {});

// The lane and the direction of a port's worst finding that has one.
std::optional<int> lane_at_fault(const PortDiagnosis& port);
bool transmits_at_fault(const PortDiagnosis& port);

}  // namespace ringfault::doctor
