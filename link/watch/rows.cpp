#include "ringfault/link/watch/rows.hpp"

#include <fmt/core.h>

#include "ringfault/core/csv.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::watch {

std::string Rows::of(const std::vector<PortSample>& samples) {
  const std::size_t known = columns_.size();
  std::vector<std::map<std::string, std::string>> rows;
  for (const PortSample& sample : samples) {
    auto& row = rows.emplace_back();
    for (const auto& [key, text] : sample.texts) row[key] = printable(text);
    for (const auto& [meaning, number, fresh] : sample.values) {
      if (fresh)
        row[meaning.spelled()] = meaning.counts() ? fmt::format("{:.0f}", number / meaning.scale)
                                                  : fmt::format("{:.12g}", number / meaning.scale);
    }
    for (const auto& [column, cell] : row) columns_.insert(column);
  }
  if (columns_.empty()) return {};
  std::string text = known == 0 ? fmt::format("{}, format 1\n", readers::kWatchTitle) : "";
  if (columns_.size() > known) {
    std::vector<std::string> header{"time", "host", "port"};
    header.insert(header.end(), columns_.begin(), columns_.end());
    text += csv_row(header);
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::vector<std::string> cells{fmt::format("{:.3f}", samples[i].time), host_, samples[i].name};
    for (const std::string& column : columns_) cells.push_back(rows[i][column]);
    text += csv_row(cells);
  }
  return text;
}

}  // namespace ringfault::watch
