#pragma once

#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {

// Looks at the lines that no format took. In a file with ports, such a line counts as not
// understood unless it is recognised as harmless: a heading, a remark, or a label of the tool.
// A table's title, a comment or a heading between marks is harmless unless it names a failure.
class UnreadText {
 public:
  explicit UnreadText(Scan& scan) : scan_(scan) {}

  // `is_labelled` if the line is a label and a value, laid out as the tool that is being read does.
  void add(const Line& line, bool is_labelled);
  // A format took a line, so no later line is a title.
  void end_title() { at_start_ = false; }
  // Tells the scan. Training logs are full of other text, so in a file without ports only the
  // lines that name a fault of a link or a GPU count.
  void finish();

 private:
  bool is_harmless(const Line& line, bool is_labelled, std::string_view words) const;

  Scan& scan_;
  // The places of the first text that counts beside ports, and of the first that counts anywhere.
  std::string first_, first_of_hardware_;
  // The same for the file's first line, which may be the title of a table.
  std::pair<std::string, std::string> title_;
  bool at_start_ = true;
};

}  // namespace ringfault::readers
