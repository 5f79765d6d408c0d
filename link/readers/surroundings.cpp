#include "ringfault/link/readers/surroundings.hpp"

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

// "user@host:~$" or "[user@host dir]#".
std::string_view host_in_prompt(std::string_view prompt) {
  const std::size_t at = prompt.find('@');
  if (at == std::string_view::npos) return {};
  return prompt.substr(at + 1, prompt.find_first_of(": ]$#%>", at) - at - 1);
}

// A switch's prompt is "leaf1#", "leaf1(config)#" or "leaf1>", and a command follows at once.
std::string_view host_in_switch_prompt(std::string_view text) {
  const std::size_t mark = text.substr(0, 100).find_first_of("#>");
  if (mark == std::string_view::npos || !is_letter(text[0])) return {};
  const std::string_view host = text.substr(0, std::min(mark, text.find('(')));
  const std::string_view command = trimmed(text.substr(mark + 1));
  const bool is_show = command.starts_with("sh ") || command.starts_with("show ");
  const bool is_other = text[mark] == '#' &&
                        host.find_first_of("0123456789-") != std::string_view::npos &&
                        (command.empty() || is_letter(command[0]));
  const bool is_host = host.find_first_of(" \t,;:|/@\"") == std::string_view::npos;
  return is_host && (is_show || is_other || command.empty()) ? host : std::string_view();
}

std::string device_in_command(std::string_view tool, const Words& words) {
  const auto after = [&](std::string_view flags) {
    const auto flag =
        std::ranges::find_if(words, [&](auto word) { return is_one_of(word, flags); });
    return flag != words.end() && flag + 1 != words.end() ? flag[1] : std::string_view();
  };
  std::string device;
  if (tool == "mlxlink") device = device_with_port(after("-d --device"), after("-p --port"));
  if (const std::string name = "Ethernet" + std::string(after("ethernet Ethernet eth et e"));
      is_device(name))
    device = name;
  for (const std::string_view word : words) {
    const bool is_operand = is_device(word) || (tool == "ethtool" && is_letter(word[0]) &&
                                                words.front().starts_with('-'));
    if (device.empty() && is_operand) device = word;
  }
  return device.find_first_of("${") == std::string::npos ? device : "";
}

}  // namespace

Surroundings::Surroundings(const std::filesystem::path& path, Calendar& calendar)
    : calendar_(calendar) {
  // A copy reads the name, so that a date in it does not count as a time of the file's text.
  Calendar of_name = calendar;
  hints_ = FileHints::of(path, of_name);
}

PortName Surroundings::port() const {
  PortName name = context_;
  if (name.device.empty()) name.device = hints_.port.device;
  if (name.host.empty() && name.device == hints_.port.device) name.host = hints_.port.host;
  return name;
}

Stamp Surroundings::time() {
  if (line_stamp_) return *line_stamp_;
  if (context_stamp_) return *context_stamp_;
  assumed_midnight_ = hints_.time && !hints_.time->has_time_of_day;
  return hints_.time ? Stamp{Clock::utc, hints_.time->time} : Stamp{};
}

void Surroundings::set_device(std::string_view device) {
  context_.device = PortName::of(device).device;
}

void Surroundings::set_line(std::string_view prefix, std::optional<Stamp> stamp,
                            std::string device) {
  line_prefix_ = prefix;
  line_stamp_ = stamp;
  line_port_ = {.device = std::move(device)};
}

Place Surroundings::place() {
  Place place{port(), heading_, time()};
  const Words words = parts_of(line_prefix_, ": \t[]");
  for (const std::string_view word : words.size() <= 3 ? words : Words()) {
    if (is_device(word)) {
      place.port.device = PortName::of(word).device;
    } else if (const auto stamp = calendar_.of_number(number_of(word).value_or(0));
               stamp && stamp->clock == Clock::utc) {
      place.stamp = *stamp;
    } else if (has(word, "/") || word.ends_with(".txt") || word.ends_with(".log") ||
               word.ends_with(".json")) {
      const FileHints hints = FileHints::of(word, calendar_);
      place.port = hints.port;
      place.stem = hints.stem;
      if (hints.time) place.stamp = {Clock::utc, hints.time->time};
    } else if (is_letter(word[0])) {
      place.port.host = word;
    }
  }
  if (!line_port_.device.empty()) place.port.device = line_port_.device;
  if (!line_port_.host.empty()) place.port.host = line_port_.host;
  return place;
}

bool Surroundings::take_command(const Line& line) {
  std::size_t at = std::string_view::npos;
  std::string_view tool;
  for (const std::string_view name : {"ethtool ", "mlxlink ", "rdma ", "portstat", "show int",
                                      "sh int", "show platform ", "curl "}) {
    if (const std::size_t found = line.text.find(name); found < at) {
      at = found;
      tool = trimmed(name);
    }
  }
  const std::string_view front = line.text.substr(0, at);
  const std::size_t mark = front.find_first_of("$#%>");
  std::string_view host = mark < 100 ? host_in_prompt(front.substr(0, mark + 1)) : "";
  if (host.empty()) host = host_in_switch_prompt(line.text);
  const Words before = parts_of(front.substr(0, 200));
  const bool bare = before.empty() || is_one_of(before.front(), "sudo + ssh watch nv");
  if (host.empty() && (tool.empty() || (mark > 100 && !bare) || line.text.starts_with("# HELP") ||
                       line.text.starts_with("# TYPE")))
    return false;
  if (!host.empty()) context_.host = host;
  if (const auto ssh = std::ranges::find(before, "ssh");
      before.end() - ssh > 1 && is_letter(ssh[1][0])) {
    context_.host = ssh[1].substr(ssh[1].find('@') + 1);
  }
  if (line.stamp) context_stamp_ = line.stamp;
  commanded_device_.clear();
  if (tool.empty()) return true;
  const std::string_view arguments = line.text.substr(at + tool.size());
  for (const std::string_view word : tool == "curl" ? parts_of(arguments, " \"'") : Words()) {
    if (const std::string scraped = host_in_address(word);
        has(word, "/metrics") && !scraped.empty())
      context_.host = scraped;
  }
  context_.device =
      PortName::of(
          device_in_command(
              tool, parts_of(arguments.substr(0, arguments.find_first_of("|;&>")), " \t\"'=")))
          .device;
  commanded_device_ = context_.device;
  heading_.clear();
  return true;
}

void Surroundings::take_heading(const Line& line) {
  if (line.text.size() > 160 || has(line.text, "Last cached time") || has(line.text, "Last login"))
    return;
  const Words words = parts_of(line.text, " \t=#*[]<>(),'\"");
  if (words.size() == 1 && line.text.starts_with("==>")) {
    const FileHints hints = FileHints::of(words[0], calendar_);
    context_ = hints.port;
    heading_ = hints.stem;
    if (hints.time) context_stamp_ = {Clock::utc, hints.time->time};
    return;
  }
  if (is_one_of(line.key, "host hostname node") && parts_of(line.value).size() == 1)
    context_.host = line.value;
  // A module's date of manufacture is no time of reading.
  if (line.stamp || (!has(line.key, "date_code") && !has(line.key, "manufactur"))) {
    const auto found = line.stamp ? std::nullopt : calendar_.find(line.text);
    const bool is_alone = words.size() == 1 || is_one_of(line.key, "time timestamp date");
    const double seconds = is_alone && !words.empty() ? number_of(words.back()).value_or(0) : 0;
    std::optional<Stamp> stamp = line.stamp;
    if (found && found->has_time_of_day) stamp = {Clock::utc, found->time};
    if (seconds > 1.4e9 && seconds < 2.2e9 &&
        (line.text.data() == line.whole.data() || !line.key.empty()))
      stamp = {Clock::utc, seconds};
    if (stamp) context_stamp_ = stamp;
  }
  for (std::size_t i = 0; i < words.size() && words.size() <= 12; ++i) {
    const std::string_view word = words[i].substr(0, words[i].find_last_not_of(":-") + 1);
    const PortName name =
        PortName::of(word.substr(std::min(word.size(), word.find_first_not_of('-'))));
    if (!is_device(name.device)) continue;
    context_.device = name.device;
    if (!name.host.empty()) context_.host = name.host;
    // "=== node3 mlx5_0 ===".
    const std::string_view last = i > 0 ? words[i - 1] : "";
    if (name.host.empty() && last.size() > 1 && is_letter(last[0]) && is_digit(last.back()) &&
        !has(last, ":"))
      context_.host = last;
    return;
  }
}

}  // namespace ringfault::readers
