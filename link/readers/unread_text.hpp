#pragma once

#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {

// Looks at the lines that no format took, for those that could change a verdict.
class UnreadText {
 public:
  explicit UnreadText(Scan& scan) : scan_(scan) {}

  // `is_labelled` if the line is a label and a value, laid out as the tool that is being read does.
  void add(const Line& line, bool is_labelled);
  // A line was taken.
  void end_passage() {
    passage_ = {};
    at_start_ = false;
  }
  // Tells the scan. Training logs are full of other text, so in a file without ports only the
  // lines that name a fault of a link or a GPU count.
  void finish();

 private:
  struct Passage {
    std::string opening;
    int lines_with_numbers = 0;
    bool names_losses = false;
  };

  std::string place_of(std::string_view text) const;
  void add_to_passage(std::string text, std::string_view words);

  Scan& scan_;
  Passage passage_;
  // The places of the first text that counts beside ports, and of the first that counts anywhere.
  std::string first_, first_of_hardware_;
  // The same for the file's first line, which may be only a title.
  std::pair<std::string, std::string> title_;
  bool at_start_ = true;
};

}  // namespace ringfault::readers
