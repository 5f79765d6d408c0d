#pragma once

#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/ids.hpp"
#include "ringfault/core/scenario/table.hpp"

// Which links an entry of [[links]] means.
namespace ringfault::link {

// Reads `from`: a rank, a list of ranks, or "all".
std::vector<Rank> read_senders(const Table& entry, int ranks);

// Reads `to`, which may be left out, and can only confirm where the link leads.
void check_receiver(const Table& entry, const std::vector<Rank>& senders,
                    FunctionRef<Rank(Rank)> receiver_of);

}  // namespace ringfault::link
