#pragma once

#include "ringfault/link/doctor/baseline.hpp"
#include "ringfault/link/doctor/diagnosis.hpp"
#include "ringfault/link/doctor/settings.hpp"

namespace ringfault::doctor {

struct Context {
  Baseline baseline;
  // By the run's name; the others are the job in question.
  std::map<std::string, RunRole> roles;
};

Diagnosis diagnose(const readers::Evidence& evidence, const Settings& settings,
                   const Context& context = {});

// The lane and the direction of a port's worst finding that has one.
std::optional<int> lane_at_fault(const PortDiagnosis& port);
bool transmits_at_fault(const PortDiagnosis& port);

}  // namespace ringfault::doctor
