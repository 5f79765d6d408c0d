#pragma once

#include "ringfault/link/readers/port_builder.hpp"
#include "ringfault/link/readers/surroundings.hpp"

namespace ringfault::readers {

class Scan;

// Collects what one run of a tool says about one port. Such output takes its port and its time from
// its surroundings. A snapshot ends when those change, or when a value comes a second time.
class Snapshot {
 public:
  explicit Snapshot(Scan& scan) : scan_(scan) {}

  // What it means that a value comes a second time: the tool ran again, or the port has several
  // parts, of which the worst counts or the sum.
  enum class Repeat : std::uint8_t { new_reading, worst, sum };

  void put(const MetricInfo& meaning, double value, Repeat repeat = Repeat::new_reading);
  // The port exists, even if nothing about it can be judged.
  void keep_port();
  void put_text(const char* key, std::string_view text);
  // Adds a counter whose name is not known, unless it is 0 or known to be harmless.
  void put_unknown(std::string_view name, std::string_view count);
  // Adds what the tool says against the port, as a sentence.
  void put_warning(std::string_view rule, std::string text);
  // Gives what was collected to the scan's port, and starts the next snapshot.
  void end();

 private:
  void enter_place();

  Scan& scan_;
  Place place_;
  std::vector<std::pair<MetricInfo, double>> values_;
  std::map<std::string, std::string> texts_;
  Warnings warnings_;
  bool keeps_port_ = false;
  // How often each quantity of a port without a name has come at one time.
  std::map<std::string, int> unnamed_;
};

}  // namespace ringfault::readers
