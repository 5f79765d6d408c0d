#pragma once

#include "ringfault/link/doctor/diagnosis.hpp"
#include "ringfault/link/doctor/settings.hpp"

namespace ringfault::doctor {

// Without an error in this many bits, the BER is under the target with the confidence asked for.
double bits_to_measure(const Settings& settings);

// Whether a new cluster's ports are sound, and were measured for long enough to say so.
struct Acceptance {
  enum class Result : std::uint8_t { pass, incomplete, fail };

  struct Port {
    std::string name;
    Result result = Result::pass;
    // Empty for a pass.
    std::string why;
    std::optional<double> seconds_measured, seconds_needed;
  };

  Acceptance(const Diagnosis& diagnosis, const readers::Evidence& evidence,
             const Settings& settings);

  Result result = Result::pass;
  // Also those that the map names, and no other file.
  std::vector<Port> ports;
  // A file that could not be read may have held a bad port.
  std::int64_t unread_files = 0;
  // Xid lines and NCCL's completion errors fail no port, but a cluster that has them cannot pass.
  std::int64_t events = 0;
};

const char* name_of(Acceptance::Result result);

}  // namespace ringfault::doctor
