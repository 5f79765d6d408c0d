#pragma once

#include <span>
#include <string>

#include "ringfault/inject/injector.hpp"

// A fault in words.
namespace ringfault::cli {

// "rank 2 on node 2 flips bit 30 of the gradient of wte.weight (permanent)".
std::string describe_fault(std::span<const Fault> entry, const Injection& first);
// What its first injection did. It may be empty.
std::string describe_change(const Fault& fault, const Injection& first);

}  // namespace ringfault::cli
