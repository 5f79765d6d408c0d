#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/link/doctor/diagnosis.hpp"
#include "ringfault/testing/suite/run_case.hpp"

// A scenario that is simulated, recorded and handed to the link doctor, which sees only the
// recording. Its [doctor] table holds the doctor's thresholds, and may be empty. With a [control]
// table it is run again without its defects, and the doctor must then find nothing.
namespace ringfault {

inline bool is_link_case(Document& scenario) {
  return scenario.root().has("doctor");
}

using ShowDiagnosis = FunctionRef<void(const doctor::Diagnosis&, const readers::Evidence&)>;
// Lines for people, each with a label such as "control".
using LabelledLines = std::vector<std::pair<std::string, std::string>>;

// Fills in `outcome`, all but its status and time. `show` gets the diagnosis of the run with the
// defects, and the result says what else there is to tell.
LabelledLines run_link_case(Document& scenario, const CaseOptions& options, CaseResult& outcome,
                            ShowDiagnosis show);

}  // namespace ringfault
