#pragma once

#include "ringfault/link/doctor/acceptance.hpp"

namespace ringfault::cli {

// One screen, or with `all` every suspect and port.
std::string diagnosis_text(const doctor::Diagnosis& diagnosis, const readers::Evidence& evidence,
                           bool all = false);

std::string acceptance_text(const doctor::Acceptance& acceptance, bool all);

// As print_line() would print it, but folded to the width of a terminal.
std::string folded_line(const std::string& label, const std::string& text);

}  // namespace ringfault::cli
