#include "ringfault/link/readers/names.hpp"

#include <fmt/core.h>

#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

// Takes "_lane_3", "_lane3" or "_channel_4" out of the key. Channels count from 1.
std::optional<int> take_lane(std::string& key) {
  for (const std::string_view word : {"lane", "channel", "chan", "ch"}) {
    const std::size_t at = key.starts_with(word) ? 0 : key.rfind("_" + std::string(word));
    if (at == std::string::npos) continue;
    std::size_t digits = at + word.size() + (at > 0 ? 1 : 0);
    if (key[digits] == '_') ++digits;
    const std::size_t end = std::min(key.find('_', digits), key.size());
    const auto number =
        index_of(std::string_view(key).substr(digits, end - digits), kMostLanes - 1);
    if (!number || (*number == 0 && word != "lane")) continue;
    key.erase(at, end - at + (at == 0 ? 1 : 0));
    return static_cast<int>(*number) - (word == "lane" ? 0 : 1);
  }
  return std::nullopt;
}

std::optional<MetricInfo> bin_named(std::string_view key) {
  for (const std::string_view prefix :
       {"bin", "fec_bin", "fec_bit_err", "fec_errors", "switch:bin", "switch:rs_num_corr_err_bin",
        "sai_port_stat_if_in_fec_codeword_errors_s"}) {
    if (!take_prefix(key, prefix)) continue;
    const Words numbers = parts_of(key, "_");
    if (numbers.size() != 1 && (numbers.size() != 3 || numbers[1] != "to")) return std::nullopt;
    return metric_of_bin(numbers.front(), numbers.back());
  }
  return std::nullopt;
}

std::optional<MetricInfo> limit_named(std::string_view key) {
  for (int limit = 0; limit < std::ssize(kLimitNames); ++limit) {
    const std::size_t at = key.find(kLimitNames[limit]);
    if (at == std::string_view::npos || at == 0) continue;
    const std::string_view rest = key.substr(at + kLimitNames[limit].size());
    const MetricInfo* plain = plain_metric_of(key.substr(0, at - 1));
    if (plain == nullptr || plain->subject.quantity < Quantity::temperature_c ||
        (!rest.empty() && rest != "_threshold"))
      continue;
    MetricInfo meaning = *plain;
    meaning.subject.aspect =
        rest.empty() ? MetricInfo::Aspect::flag : MetricInfo::Aspect::threshold;
    meaning.subject.limit = limit;
    return meaning;
  }
  return std::nullopt;
}

}  // namespace

std::optional<MetricInfo> metric_of_bin(std::string_view from, std::string_view to) {
  const auto first = index_of(from), last = index_of(to, kHighestBin);
  if (!first || !last || *first > *last) return std::nullopt;
  return MetricInfo{.subject = {.quantity = Quantity::bin,
                                .first_bin = static_cast<int>(*first),
                                .last_bin = static_cast<int>(*last)},
                    .name = "bin"};
}

std::optional<MetricInfo> metric_of(std::string_view key) {
  if (const MetricInfo* plain = plain_metric_of(key)) return *plain;
  if (key.size() > 80) return std::nullopt;
  if (auto bin = bin_named(key)) return bin;
  std::string rest(key);
  const int lane = take_lane(rest).value_or(-1);
  if (rest.ends_with("_total")) rest.resize(rest.size() - 6);
  if (const MetricInfo* plain = plain_metric_of(rest))
    return lane < 0 || plain->has_lanes() ? std::optional(plain->of_lane(lane)) : std::nullopt;
  const auto limit = limit_named(rest);
  return limit ? std::optional(limit->of_lane(lane)) : std::nullopt;
}

MetricInfo known_metric(std::string_view key) {
  const auto meaning = metric_of(key);
  invariant(meaning.has_value(), "the name is in the table");
  return meaning.value_or(MetricInfo{});
}

double dbm_of(double milliwatts) {
  return std::round(1000 * std::log10(milliwatts)) / 100;
}

bool MetricInfo::has_lanes() const {
  if (subject.quantity == Quantity::counter)
    return subject.counter == Counter::corrected_bits ||
           subject.counter == Counter::corrected_codewords ||
           subject.counter == Counter::uncorrectable_codewords;
  return subject.aspect != Aspect::threshold &&
         (subject.quantity == Quantity::pre_fec_ber || subject.quantity >= Quantity::rx_power_dbm ||
          is_flag());
}

std::string MetricInfo::spelled() const {
  if (subject.quantity == Quantity::bin)
    return fmt::format("bin_{}_to_{}", subject.first_bin, subject.last_bin);
  std::string key(name);
  if (subject.aspect != Aspect::reading) key += fmt::format("_{}", kLimitNames[subject.limit]);
  if (subject.aspect == Aspect::threshold) key += "_threshold";
  return subject.lane < 0 ? key : fmt::format("{}_lane_{}", key, subject.lane);
}

}  // namespace ringfault::readers
