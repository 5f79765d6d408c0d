#include "ringfault/link/readers/places.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

constexpr std::string_view kDeviceStems =
    "eth Ethernet Eth Et et- xe- ge- eno ens enp enP eni ib ibs ibp ibP swp bond mlx4_ mlx5_ "
    "mlx5_ib mlx5_bond_ "
    "ionic_ bnxt_re bnxt_re_ irdma rdma rdmap rocep roceP efa_ hfi1_ nic";
constexpr std::string_view kCountingWords = "snap snapshot sample day week t";
constexpr std::string_view kToolWords =
    "ethtool s m i fec stat stats statistic statistics counters module optics dom mlxlink rdma "
    "sysfs "
    "portstat sonic histogram hist show metrics dump output out log txt json csv prom";

bool is_pci_address(std::string_view word) {
  return (word.size() == 7 || word.size() == 12) && word[word.size() - 2] == '.' &&
         word[word.size() - 5] == ':' &&
         word.find_first_not_of("0123456789abcdef:.") == std::string_view::npos;
}

std::string without_words(std::string_view text, std::string_view words) {
  std::string kept;
  bool dropped = false;
  for (const std::string_view part : parts_of(text, "-_. ")) {
    const std::string stem = lowercase(part.substr(0, part.find_last_not_of("0123456789") + 1));
    dropped = is_one_of(stem, words) || (dropped && stem.empty());
    if (dropped) continue;
    if (!kept.empty()) kept += part.data()[-1];
    kept += part;
  }
  return kept;
}

std::optional<Calendar::Found> take_time(std::string& name, Calendar& calendar) {
  auto found = calendar.find(name);
  for (const std::string_view part : parts_of(name, "-_. ")) {
    const auto seconds = index_of(part, 4e9);
    if (found || !seconds || *seconds < 1'400'000'000) continue;
    const std::size_t begin = part.data() - name.data();
    found = {static_cast<double>(*seconds), begin, begin + part.size(), true};
  }
  if (found) name.erase(found->begin, found->end - found->begin);
  return found;
}

// The first device in a name whose words may be parted by '_', as those of "mlx5_0" are.
std::string_view device_in(std::string_view name) {
  const Words parts = parts_of(name, "-_. ");
  for (std::size_t first = 0; first < parts.size(); ++first) {
    for (std::size_t last = std::min(first + 3, parts.size()); last-- > first;) {
      const std::string_view word(parts[first].begin(), parts[last].end());
      if (is_device(word) && !has(word, ".")) return word;
    }
  }
  return {};
}

}  // namespace

bool is_device(std::string_view word) {
  if (is_pci_address(word) || word.starts_with("/dev/mst/")) return true;
  const std::size_t digit =
      word.find_first_of("0123456789", word.starts_with("mlx") || word.starts_with("hfi") ? 4 : 0);
  return digit != std::string_view::npos && word.size() <= 24 &&
         is_one_of(word.substr(0, digit), kDeviceStems) && is_digit(word.back()) &&
         std::all_of(word.begin() + digit, word.end(), [&](char letter) {
           return is_digit(letter) || is_letter(letter) || letter == '/' || letter == '.' ||
                  (letter == ':' && word[digit - 1] == '-');
         });
}

bool is_ethernet_switch_port(std::string_view device) {
  const auto starts = [&](const char* stem) { return device.starts_with(stem); };
  // Linux's switchdev has "sw1p8". Other vendors have "HundredGigE1/0/8" or "400GE1/0/8".
  return std::ranges::any_of(std::array{"Et", "ethernet", "et-", "xe-", "ge-", "sw", "etp"},
                             starts) ||
         (has(device, "/") && (has(device, "Gig") || has(device, "GE")));
}

bool is_management_name(std::string_view device) {
  const std::string_view stem = device.substr(0, device.find_first_of("0123456789"));
  return is_one_of(stem, "Ma Management mgmt fxp me") || has(device, ":mgmt-") ||
         is_one_of(device, "eth0 eth1 em0 em1");
}

std::string unabbreviated(std::string_view device) {
  const std::size_t digit = std::min(device.size(), device.find_first_of("0123456789"));
  return is_one_of(device.substr(0, digit), "Et Eth") && digit < device.size()
             ? "Ethernet" + std::string(device.substr(digit))
             : std::string(device);
}

std::string device_with_port(std::string_view device, std::string_view number) {
  return number.empty() || number == "1" ? std::string(device)
                                         : std::string(device) + "/" + std::string(number);
}

std::string host_in_address(std::string_view address) {
  if (has(address, "://")) address.remove_prefix(address.find("://") + 3);
  address = address.substr(
      0, address.starts_with('[') ? address.find(']') + 1 : address.find_first_of(":/"));
  return std::string(is_one_of(address, "localhost 127.0.0.1 [::1]") ? "" : address);
}

PortName PortName::of(std::string_view text) {
  // Junos has "et-0/0/1:2".
  if (is_device(text) && text[2] == '-') return {"", std::string(text)};
  PortName name;
  std::size_t colon = is_pci_address(text) ? std::string_view::npos : text.find(':');
  if (colon != std::string_view::npos && is_device(text.substr(0, colon)) &&
      index_of(text.substr(colon + 1))) {
    return {"", device_with_port(text.substr(0, colon), text.substr(colon + 1))};
  }
  if (const std::size_t slash = text.find('/'); colon == std::string_view::npos &&
                                                slash != std::string_view::npos &&
                                                is_device(text.substr(slash + 1)))
    colon = slash;
  if (colon != std::string_view::npos) {
    name.host = text.substr(0, colon);
    text.remove_prefix(colon + 1);
  }
  // Not so a switch's "Ethernet1/1".
  if (text.ends_with("/1") && !text.starts_with("Et") && !has(text, "-") && is_device(text))
    text.remove_suffix(2);
  name.device = text;
  return name;
}

FileHints FileHints::of(const std::filesystem::path& path, Calendar& calendar) {
  std::filesystem::path file = path.filename();
  while (is_one_of(lowercase(file.extension().string()),
                   ".gz .txt .log .out .json .jsonl .csv .tsv .prom"))
    file = file.stem();
  std::string name = file.string(), folder = path.parent_path().filename().string();
  FileHints hints;
  hints.time = take_time(name, calendar);
  if (const auto time = take_time(folder, calendar); !hints.time && time && time->has_time_of_day)
    hints.time = time;
  const std::string order_words = fmt::format("{} {} {}", kEarlyWords, kLateWords, kCountingWords);
  hints.folder = path.parent_path().parent_path() / without_words(folder, order_words);
  hints.stem = without_words(name, order_words);
  const std::string_view device = device_in(hints.stem);
  hints.port.device = device;
  hints.machine = without_words(
      device.empty() ? hints.stem : hints.stem.substr(0, device.data() - hints.stem.data()),
      kToolWords);
  if (!device.empty()) hints.port.host = hints.machine;
  if (hints.stem.empty()) hints.stem = "port";
  return hints;
}

}  // namespace ringfault::readers
