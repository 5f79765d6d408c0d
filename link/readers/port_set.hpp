#pragma once

#include <deque>

#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/link/readers/port_builder.hpp"

namespace ringfault::readers {

// The ports of all files. Decides which of them are the same.
class PortSet {
 public:
  void add(PortBuilder&& port);
  std::deque<PortBuilder>& builders() { return ports_; }
  // Gives each a name of its own, and puts the ports that count by step on the clock of a run.
  void finish(Evidence& evidence) &&;

 private:
  PortBuilder* same_as(const PortBuilder& port);
  void tell_apart(std::vector<std::string>& notes);

  std::deque<PortBuilder> ports_;
  std::map<PortName, std::vector<PortBuilder*>> by_name_;
  // mlxlink's output names no port, but it has the module's part and serial number.
  std::map<std::string, PortBuilder*> by_module_;
};

}  // namespace ringfault::readers
