#pragma once

#include <deque>

#include "ringfault/link/readers/draft.hpp"
#include "ringfault/link/readers/evidence.hpp"

namespace ringfault::readers {

// The ports of all files. Decides which of them are the same.
class PortSet {
 public:
  void add(PortDraft&& port);
  std::deque<PortDraft>& drafts() { return ports_; }
  // Gives each a name of its own, and puts the ports that count by step on the clock of a run.
  void finish(Evidence& evidence) &&;

 private:
  PortDraft* same_as(const PortDraft& port);
  void tell_apart(std::vector<std::string>& notes);

  std::deque<PortDraft> ports_;
  std::map<PortName, std::vector<PortDraft*>> by_name_;
  // mlxlink's output names no port, but it has the module's part and serial number.
  std::map<std::string, PortDraft*> by_module_;
};

}  // namespace ringfault::readers
