#include <algorithm>
#include <set>

#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/input/pattern.hpp"

// NCCL's completion errors, and the Xid lines of NVIDIA's driver.
namespace ringfault::readers {
namespace {

// The wording has changed with the releases of NCCL and of the driver.
constexpr std::array<std::pair<Event::Kind, std::string_view>, 6> kEventPatterns{{
    {Event::Kind::xid, "NVRM: Xid ({gpu...}): {code}"},
    {Event::Kind::nccl, "Got completion from peer {peer...}with status={code}"},
    {Event::Kind::nccl, "Got completion from peer {peer...}with status={...}({code})"},
    {Event::Kind::nccl, "Got completion from peer {peer...}with error {code}"},
    {Event::Kind::nccl, "Got completion with error {code}"},
    {Event::Kind::nccl, "Got completion with error {...}({code})"},
}};

// NCCL writes "host:process:thread", syslog "host kernel:", and pdsh "host:" at the line's start.
std::string_view host_of_event(std::string_view front) {
  const Words words = parts_of(front, " \t[]");
  std::string_view host;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Words parts = parts_of(words[i], ":");
    const std::size_t count = parts.size();
    if (count >= 3 && is_letter(parts[count - 3][0]) && index_of(parts[count - 2]) &&
        index_of(parts[count - 1]))
      return parts[count - 3];
    if (words[i] == "kernel:") return i > 0 && is_letter(words[i - 1][0]) ? words[i - 1] : host;
    if (i == 0 && count == 1 && is_letter(front[0]) && words[0].ends_with(':') &&
        !has(words[0], "/") && !words[0].starts_with("NET"))
      host = parts[0];
  }
  return host;
}

class Events final : public Format {
 public:
  explicit Events(Scan& scan) : Format(scan, "events") {}

  bool take(const Line& line) override {
    for (const auto& [kind, pattern] : kEventPatterns) {
      const auto found = match(line.whole, pattern);
      const auto code = found ? index_of((*found)["code"], 1e6) : std::nullopt;
      if (!found || !code) continue;
      add({.kind = kind, .code = static_cast<int>(*code)}, *found,
          line.whole.substr(found->front.size()));
      return true;
    }
    return false;
  }

 private:
  void add(Event event, const Match& found, std::string_view text) {
    event.text = trimmed(text.substr(0, 300));
    // PyTorch's exception quotes the last warning, which the log has only with NCCL_DEBUG.
    if (event.kind == Event::Kind::nccl && !warned_.insert(event.text).second &&
        !has(found.front, "NCCL WARN"))
      return;
    std::string_view gpu = found["gpu"];
    take_prefix(gpu, "PCI:");
    event.gpu = gpu.substr(0, 80);
    event.peer = found["peer"].substr(0, std::min<std::size_t>(80, found["peer"].find('<')));
    if (const auto adapter = match(text, "hca {name...}"); adapter && !event.peer.empty())
      event.device = (*adapter)["name"].substr(0, (*adapter)["name"].find(' '));
    event.host = host_of_event(found.front);
    if (event.host.empty()) event.host = scan_.surroundings.host();
    if (const auto date = scan_.calendar.find(found.front); date && date->has_time_of_day)
      event.time = date->time;
    scan_.used(event.kind == Event::Kind::xid ? "Xid" : "NCCL");
    scan_.add_event(std::move(event));
  }

  std::set<std::string> warned_;
};

}  // namespace

MakeFormat kEvents = make_format<Events>;

}  // namespace ringfault::readers
