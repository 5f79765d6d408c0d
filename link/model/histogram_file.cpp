#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"
#include "ringfault/link/model/histogram.hpp"

namespace ringfault::link {
namespace {

constexpr std::size_t kLargestHistogramFile = 4 << 20;

using Bins = std::map<std::int64_t, double>;
using Words = std::vector<std::string_view>;

// pandas writes a count as "2170.0". Three zeros are not taken off, for "57.000" may be 57,000.
std::optional<double> count_in(std::string_view word) {
  const std::string_view decimals = word.substr(std::min(word.find('.'), word.size()));
  if (decimals.size() != 4 && decimals.find_first_not_of('0', 1) == std::string_view::npos)
    word.remove_suffix(decimals.size());
  return parse_count(word);
}

// "3", "BIN3", "Bin 3" or "uncorrectable", taken off the front of the words.
std::optional<std::int64_t> take_bin(Words& words) {
  if (words.size() > 1 && lowercase(words.front()) == "bin") words.erase(words.begin());
  if (words.empty()) return std::nullopt;
  std::string label = lowercase(words.front());
  if (label.starts_with("bin")) label.erase(0, 3);
  if (label.ends_with(':')) label.pop_back();
  const auto number = label == "uncorrectable" ? kHistogramBins : count_in(label);
  if (!number || *number > kCodewordSymbols) return std::nullopt;
  words.erase(words.begin());
  return static_cast<std::int64_t>(*number);
}

void add_bin(Bins& bins, std::int64_t bin, Words rest, const std::string& where) {
  std::erase(rest, ":");
  if (rest.size() > 1 && rest.front().starts_with('[')) {
    if (rest.front() != fmt::format("[{}]", bin)) {
      throw InputError(
          fmt::format("{}: bin {} covers {} errors, and only bins of one count can be fitted",
                      where, bin, rest.front()));
    }
    rest.erase(rest.begin());
  }
  const auto count = rest.size() == 1 ? count_in(rest.front()) : std::nullopt;
  if (!count)
    throw InputError(fmt::format("{}: expected one count of codewords for bin {}", where, bin));
  if (bin == 0 && *count == 0)
    throw InputError(where + ": bin 0 is empty, so the number of codewords is not known");
  if (!bins.emplace(bin, *count).second) {
    throw InputError(
        fmt::format("{}: bin {} is there twice; keep one port's histogram", where, bin));
  }
}

void find_json_bins(const nlohmann::json& json, Bins& bins, const std::string& name) {
  if (!json.is_structured()) return;
  for (const auto& [key, value] : json.items()) {
    Words label = words_of(key);
    const auto bin = key.starts_with("Bin ") ? take_bin(label) : std::nullopt;
    if (!bin || !value.contains("values")) {
      find_json_bins(value, bins, name);
      continue;
    }
    Words rest;
    for (const auto& item : value.at("values")) {
      if (item.is_string()) rest.emplace_back(item.get_ref<const std::string&>());
    }
    add_bin(bins, *bin, rest, name);
  }
}

Bins bins_in_json(std::string_view text, const std::string& name) {
  try {
    Bins bins;
    find_json_bins(parse_json(text), bins, name);
    return bins;
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: is not whole JSON: {}", name, error.what()));
  }
}

// SONiC's table of all ports: a row for each, under "IFACE BIN0 BIN1 ...".
Bins bins_in_table(const Words& lines, std::size_t header, const std::string& name,
                   const std::string& port) {
  const Words columns = words_of(lines[header]);
  std::vector<std::string> ports;
  std::vector<std::size_t> chosen;
  for (std::size_t i = header + 1; i < lines.size(); ++i) {
    const Words row = words_of(lines[i]);
    if (row.size() < 2 || (!parse_count(row[1]) && row.size() != columns.size()) ||
        row[0].starts_with('-'))
      continue;
    ports.emplace_back(row[0]);
    if (port.empty() || lowercase(row[0]) == lowercase(port)) chosen.push_back(i);
  }
  if (chosen.size() != 1) {
    throw InputError(fmt::format("{}: name one port that it has once; it has {}", name,
                                 ports.empty() ? "none" : listed(ports)));
  }
  const Words row = words_of(lines[chosen.front()]);
  const std::string where = fmt::format("{}:{}", name, chosen.front() + 1);
  if (row.size() != columns.size()) {
    throw InputError(
        fmt::format("{}: has {} columns, and the heading {}", where, row.size(), columns.size()));
  }
  Bins bins;
  for (std::size_t column = 1; column < columns.size(); ++column) {
    Words label{columns[column]};
    if (const auto bin = take_bin(label)) add_bin(bins, *bin, {row[column]}, where);
  }
  return bins;
}

// A spreadsheet's columns "bin" and "count", in another order or among others.
std::optional<Bins> bins_in_named_columns(const Words& lines, const std::string& name) {
  std::size_t columns = 0, bin_column = 0, count_column = 0;
  Bins bins;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string line = lowercase(trimmed(lines[i]));
    const Words row = words_of(line);
    if (row.empty() || row.front() == "total") continue;
    if (columns == 0) {
      bin_column = std::ranges::find(row, "bin") - row.begin();
      count_column = std::ranges::find(row, "count") - row.begin();
      if (std::max(bin_column, count_column) < row.size() &&
          line.find_first_of(",;\t") != std::string::npos)
        columns = row.size();
      continue;
    }
    if (bin_column == 0 && (columns == 2 || (bins.empty() && row.size() != columns))) break;
    const std::string where = fmt::format("{}:{}", name, i + 1);
    if (row.size() != columns) {
      throw InputError(fmt::format("{}: has {}, and the heading {}", where,
                                   counted(std::ssize(row), "column"), columns));
    }
    Words label{row[bin_column]};
    const auto bin = take_bin(label);
    if (!bin) throw InputError(fmt::format("{}: '{}' is no bin", where, row[bin_column]));
    add_bin(bins, *bin, {row[count_column]}, where);
  }
  return bins.empty() ? std::nullopt : std::optional(bins);
}

// A comma may part a bin from its count, and then also the count's thousands.
Bins bins_in_rows(const Words& lines, const std::string& name) {
  Bins bins;
  // The complaint about the last row with a count and no bin. Above bin 0, such a row is a title.
  std::string complaint;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    std::string line(trimmed(lines[i]));
    const std::size_t comma = line.find(',');
    Words before = words_of(std::string_view(line).substr(0, comma));
    if (comma != std::string::npos && take_bin(before) && before.empty()) line[comma] = ' ';
    while (line.ends_with(',')) line.pop_back();
    Words words = words_of(line);
    const std::string where = fmt::format("{}:{}", name, i + 1);
    if (const auto bin = take_bin(words)) {
      if (bins.empty() && *bin == 0) complaint.clear();
      add_bin(bins, *bin, words, where);
    } else if (!words.empty() && count_in(words.back()) > 0 && lowercase(words[0]) != "total" &&
               (words.size() <= 2 || words[words.size() - 2].starts_with('['))) {
      complaint = fmt::format(
          "{}: '{}' is no bin; a row is a number of symbols or 'uncorrectable', and its count",
          where, words[0]);
    }
    if (!bins.empty() && !complaint.empty()) throw InputError(complaint);
  }
  return bins;
}

}  // namespace

Histogram read_histogram(const std::filesystem::path& path, const std::string& port) {
  Histogram histogram{path.string()};
  const std::string text = without_colours(read_text_file(path, kLargestHistogramFile));
  const Words lines = split(text, '\n');
  const auto header = std::ranges::find_if(lines, [](std::string_view line) {
    const Words words = words_of(line);
    return words.size() > 2 && lowercase(words[1]) == "bin0";
  });
  const auto json = std::ranges::find_if(
      lines, [](std::string_view line) { return trimmed(line).starts_with('{'); });
  Bins bins;
  if (header != lines.end()) {
    bins = bins_in_table(lines, header - lines.begin(), histogram.name, port);
  } else if (!port.empty()) {
    throw InputError(histogram.name + ": names no ports, so none can be chosen");
  } else if (json != lines.end()) {
    bins = bins_in_json(json->data(), histogram.name);
  } else if (const auto named = bins_in_named_columns(lines, histogram.name)) {
    bins = *named;
  } else {
    bins = bins_in_rows(lines, histogram.name);
  }
  if (!bins.contains(0) || bins.size() < 2) {
    throw InputError(histogram.name +
                     ": expected an FEC histogram with a count for each bin from 0 on, as SONiC or "
                     "mlxlink prints it, or as rows of 'bin,count'");
  }
  for (const auto& [bin, count] : bins) {
    (bin < kHistogramBins ? histogram.bins[bin] : histogram.uncorrectable) += count;
  }
  return histogram;
}

}  // namespace ringfault::link
