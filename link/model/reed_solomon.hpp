#pragma once

#include <array>
#include <optional>

#include "ringfault/link/model/line.hpp"

namespace ringfault::link {

// The message's symbols, then the parity.
using Codeword = std::array<unsigned, kCodewordSymbols>;

void add_parity(Codeword& codeword);

// Corrects it in place, and returns how many symbols that took; nothing if it cannot.
std::optional<int> decode(Codeword& codeword);

}  // namespace ringfault::link
