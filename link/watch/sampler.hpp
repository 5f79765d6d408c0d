#pragma once

#include <functional>
#include <map>

#include "ringfault/core/units.hpp"
#include "ringfault/link/readers/names.hpp"
#include "ringfault/link/watch/local_ports.hpp"

namespace ringfault::watch {

// Tells the operator of something that does not stop the watch.
using Warn = std::function<void(const std::string&)>;

struct Value {
  readers::MetricInfo meaning;
  // In our unit.
  double number = 0;
  // Otherwise it is from an earlier sample, of a source that is read less often.
  bool fresh = true;
};

struct PortSample {
  std::string name;
  // Seconds since 1970.
  double time = 0;
  // One for each subject.
  std::vector<Value> values;
  // The fresh ones of "fec", "form", "vendor", "part", "serial" and "port_warning".
  std::map<std::string, std::string> texts;
  // Whether each source gave anything when it was last asked.
  std::map<std::string, bool> sources;
};

double seconds_since_1970();

// Reads this machine's ports through sysfs and the tools, with the doctor's own readers.
class Sampler {
 public:
  struct Options {
    std::filesystem::path sysfs = "/sys";
    std::vector<std::string> ports;
    // A module is read over a slow bus.
    Duration modules_every{60};
    bool mlxlink = false;
  };

  Sampler(Options options, Warn warn) : options_(std::move(options)), warn_(std::move(warn)) {}

  // `between` is called before each port.
  std::vector<PortSample> sample(const std::function<void()>& between);

 private:
  struct Answer {
    std::vector<Value> values;
    std::optional<Stopwatch> since_asked;
    bool failed = false;
  };
  struct Memory {
    std::map<std::string, Answer> answers;
    // So that a counter whose best source fails is missing, and does not jump to another's value.
    std::map<readers::MetricInfo::Subject, int> best_choices;
  };

  PortSample sample(const LocalPort& port, Memory& memory);

  Options options_;
  Warn warn_;
  std::map<std::string, Memory> memories_;
};

}  // namespace ringfault::watch
