#pragma once

#include <cstdint>
#include <string>

namespace ringfault {

// 256 KiB of sentences from a small grammar: spelling and word order for a model to learn.
std::string builtin_text(std::uint64_t seed);

}  // namespace ringfault
