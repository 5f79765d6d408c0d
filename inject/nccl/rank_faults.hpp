#pragma once

#include <memory>
#include <vector>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/inject/nccl/message.hpp"

namespace ringfault::nccl {

// What a fault file does to the messages of one rank.
class RankFaults {
 public:
  struct Entry {
    // As in "faults.0" or "links.2".
    std::string name;
    std::int64_t first_message = 1;
    std::unique_ptr<MessageInjector> injector;
    std::int64_t firings = 0;
  };

  using Report = FunctionRef<void(const Entry&, const Message&, const Injection&)>;

  // Reads the whole file, and keeps the entries that name `rank`. `ranks` is the job's size, if
  // that is known. Throws InputError.
  RankFaults(Document& file, Rank rank, std::optional<int> ranks);

  // Counts a message that is sent at `now`, corrupts it in place, and returns its delay.
  Delay inject(std::span<std::byte> bytes, Duration now, Report report);

  const std::vector<Entry>& entries() const { return entries_; }
  std::int64_t messages() const { return messages_; }
  // Whether an entry of any rank reads its messages, which must then lie in host memory.
  bool reads_messages() const { return reads_messages_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::vector<Entry> entries_;
  std::vector<std::string> notes_;
  bool reads_messages_ = false;
  std::int64_t messages_ = 0;
  Duration origin_{0};
};

}  // namespace ringfault::nccl
