#pragma once

#include <string>
#include <vector>

#include "ringfault/core/words.hpp"

namespace ringfault {

// With its line end. Text that a spreadsheet would run as a formula gets an apostrophe first.
inline std::string csv_row(const std::vector<std::string>& cells) {
  std::string row;
  for (const std::string& cell : cells) {
    const bool formula = cell.find_first_of("=+-@\t\r") == 0 && !parse_number(cell);
    const bool quoted = cell.find_first_of(",\"\r\n") != std::string::npos;
    if (&cell != cells.data()) row += ',';
    row.append(quoted ? "\"" : "").append(formula ? "'" : "");
    for (const char letter : cell) row.append(letter == '"' ? 2 : 1, letter);
    row.append(quoted ? "\"" : "");
  }
  return row + '\n';
}

}  // namespace ringfault
