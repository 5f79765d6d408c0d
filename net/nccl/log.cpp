#include "ringfault/net/nccl/log.hpp"

#include <fmt/core.h>

#include <cctype>
#include <cstdlib>

#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::nccl {

Log::Log() {
  const std::string level = lowercase(environment("NCCL_DEBUG").value_or(""));
  if (environment("NCCL_DEBUG_FILE") || level == "info" || level == "trace") return;
  file_ = File::anonymous();
  user_wants_warnings_ = level == "warn";
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
  setenv("NCCL_DEBUG_FILE", file_->path_in_this_process().c_str(), 1);
}

std::string Log::text_from(std::int64_t offset) const {
  if (!file_) return "";
  std::string text(file_->size() - offset, '\0');
  file_->read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void Log::print_warnings() const {
  if (!user_wants_warnings_) return;
  const std::lock_guard lock(printing_);
  std::string text = text_from(printed_);
  text.resize(text.rfind('\n') + 1);
  printed_ += std::ssize(text);
  for (const std::string_view line : split(text, '\n')) {
    if (line.find("NCCL WARN ") != std::string_view::npos) fmt::print(stderr, "{}\n", line);
  }
}

std::set<std::string> transports_in(std::string_view log) {
  constexpr std::string_view kMark = " via ";
  std::set<std::string> transports;
  for (const std::string_view line : split(log, '\n')) {
    const std::size_t mark = line.find(kMark);
    if (mark == std::string_view::npos || line.find(" Channel ") > mark) continue;
    std::string name;
    for (const std::string_view part : split(trimmed(line.substr(mark + kMark.size())), '/')) {
      if (part.empty() || std::isdigit(static_cast<unsigned char>(part.front())) != 0) continue;
      name.append(name.empty() ? "" : "/").append(part.substr(0, part.find(" comm 0x")));
      if (name == "SHM") break;
    }
    transports.insert(name);
  }
  return transports;
}

std::string last_message_in(std::string_view log, std::string_view mark) {
  const std::size_t start = log.rfind(mark);
  if (start == std::string_view::npos) return "";
  log.remove_prefix(start + mark.size());
  return std::string(log.substr(0, log.find('\n')));
}

}  // namespace ringfault::nccl
