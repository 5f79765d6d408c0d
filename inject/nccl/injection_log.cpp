#include "ringfault/inject/nccl/injection_log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::nccl {
namespace {

std::string effect_of(const Injection& injection) {
  const Delay& delay = injection.delay;
  const std::string longest = format_duration(delay.blocked + delay.resending);
  if (delay.fails) return fmt::format("; the connection fails after {}", longest);
  if (delay.resending_if_followed < delay.resending) {
    return fmt::format("; the message is held for {}, or for {} once another follows it", longest,
                       format_duration(delay.blocked + delay.resending_if_followed));
  }
  if (delay.holds()) return "; the message is held for " + longest;
  if (!injection.first) return "";
  return fmt::format("; element {} goes from {} to {}", injection.first->index,
                     injection.first->before, injection.first->after);
}

}  // namespace

void print_message(const std::string& text) {
  std::fputs(("ringfault: NCCL plug-in: " + text + '\n').c_str(), stderr);
}

InjectionLog::InjectionLog() {
  const std::optional<std::string> folder = environment("RINGFAULT_FAULT_LOG");
  if (!folder) return;
  std::error_code ignored;
  std::filesystem::create_directories(*folder, ignored);
  file_ = File::open_or_create(fmt::format("{}/{}-{}.jsonl", *folder, host_name(), getpid()));
  end_ = file_->size();
}

void InjectionLog::add(Rank rank, const RankFaults::Entry& entry, const Message& message,
                       const Injection& injection) {
  const Delay& delay = injection.delay;
  if (file_) {
    const auto& first = injection.first;
    const nlohmann::ordered_json row{
        {"unix_time", Duration(std::chrono::system_clock::now().time_since_epoch()).count()},
        {"rank", rank},
        {"entry", entry.name},
        {"message", message.number},
        {"bytes", message.bytes.size()},
        {"action", injection.action},
        {"changed", injection.changed},
        {"index", first ? nlohmann::ordered_json(first->index) : nullptr},
        {"before", first ? json_number(first->before) : nullptr},
        {"after", first ? json_number(first->after) : nullptr},
        {"seconds", (delay.blocked + delay.resending).count()},
        {"seconds_if_followed", (delay.blocked + delay.resending_if_followed).count()},
        {"fails", delay.fails}};
    const std::string line = row.dump() + '\n';
    try {
      file_->write(end_, std::as_bytes(std::span(line)));
      end_ += std::ssize(line);
      return;
    } catch (const RunError& error) {
      print_message(fmt::format("{}; the log goes on here", error.what()));
      file_.reset();
    }
  }
  print_message(fmt::format("rank {}, message {} of {}, at {}: {} {}{}", rank, message.number,
                            format_size(static_cast<double>(message.bytes.size())),
                            format_duration(message.time), entry.name, injection.action,
                            effect_of(injection)));
}

}  // namespace ringfault::nccl
