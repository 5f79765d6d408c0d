#include "ringfault/inject/nccl/rank_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ringfault/core/scenario/readers.hpp"
#include "ringfault/inject/nccl/link_state.hpp"
#include "ringfault/inject/nccl/message_fault.hpp"
#include "ringfault/link/model/link_ends.hpp"

namespace ringfault::nccl {
namespace {

// The ranks that an entry names. Nothing stands for all of them.
std::optional<std::vector<Rank>> ranks_of(const Table& entry, bool is_link,
                                          std::optional<int> job) {
  const bool all = entry.has_text(is_link ? "from" : "ranks");
  const int ranks = all ? 1 : job.value_or(std::numeric_limits<int>::max());
  const std::vector<Rank> named =
      is_link ? link::read_senders(entry, ranks) : read_ranks(entry, ranks);
  return all ? std::nullopt : std::optional(named);
}

void refuse_what_nccl_hides(const Table& entry) {
  entry.forbid("step",
               "NCCL knows no steps; start the fault at a message, as in message = 1000, or after "
               "a time, as in start = \"30s\"");
  for (const char* key : {"tensor", "phase"})
    entry.forbid(key, "is for ringfault's own ring; NCCL does not say what a message holds");
  entry.forbid("to", "NCCL does not say where a message goes, so all that a rank sends is struck");
  if (entry.has("message")) entry.forbid("start", "give message or start, not both");
}

// Returns whether the entry of [[faults]] has an error rate, in place of chosen elements.
bool check_fault(const Table& entry) {
  if (!entry.has("site") || read_site(entry) != Site::link)
    entry.fail("site", "must be \"link\", since the NCCL plug-in sees only the network");
  if (!entry.has("pre_fec_ber") && !entry.has("post_fec_ber") && !entry.has("histogram"))
    return false;
  entry.choice("layer", "wire", {"wire"});
  if (entry.choice("lifetime", "permanent", {"permanent", "intermittent"}) == 1 &&
      !entry.has("probability"))
    entry.fail("lifetime", "needs a probability, the share of messages that meet the error rate");
  return true;
}

}  // namespace

RankFaults::RankFaults(Document& file, Rank rank, std::optional<int> ranks) {
  const Table root = file.root();
  const auto seed = static_cast<std::uint64_t>(root.integer("seed", 1, {}));
  const link::Network network = link::Network::read(root.table("network"));
  std::size_t total = 0;
  for (const bool is_link : {false, true}) {
    const char* list = is_link ? "links" : "faults";
    const std::vector<Table> tables = root.tables(list);
    if ((total += tables.size()) > kMostFaults)
      root.fail(list, fmt::format("more than the limit of {} faults", kMostFaults));
    for (std::size_t i = 0; i < tables.size(); ++i) {
      const Table& table = tables[i];
      refuse_what_nccl_hides(table);
      const bool only_delays = is_link || check_fault(table);
      const auto named = ranks_of(table, is_link, ranks);
      Entry entry{fmt::format("{}.{}", list, i), table.integer("message", 1, {1})};
      const FaultStreams streams(table, seed, Site::link, rank, entry.first_message);
      entry.injector = only_delays ? read_link_state(table, network, streams,
                                                     !named || named->size() > 1, notes_)
                                   : read_message_fault(table, network, streams);
      reads_messages_ = reads_messages_ || !only_delays;
      if (!named || std::ranges::binary_search(*named, rank)) entries_.push_back(std::move(entry));
    }
  }
  finish_reading(file, Reader::nccl_plugin, notes_);
  if (total == 0) notes_.emplace_back("the file has no [[faults]] and no [[links]]");
}

Delay RankFaults::inject(std::span<std::byte> bytes, Duration now, Report report) {
  if (bytes.empty()) return {};
  if (++messages_ == 1) origin_ = now;
  const Message message{messages_, now - origin_, bytes};
  Delay delay;
  for (Entry& entry : entries_) {
    if (message.number < entry.first_message) continue;
    const std::optional<Injection> injection = entry.injector->inject(message);
    if (!injection) continue;
    ++entry.firings;
    delay.add(injection->delay);
    report(entry, message, *injection);
  }
  return delay;
}

}  // namespace ringfault::nccl
