#pragma once

#include <string>
#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/ids.hpp"

namespace ringfault {

// Training is chaotic: one rounding error moves the held-out loss too, and more so the longer the
// run goes on. This measures by how much, with reruns of the fault-free run that round otherwise.
class RoundingNoise {
 public:
  // Trains with fault_of_rerun(number), and returns the held-out loss.
  using Rerun = FunctionRef<double(int number)>;

  // As an inline table of [[faults]]: from step `first` on, one rank gets the other lowest bit in
  // each element of the tensor that the keys in `place` name, or else draw.
  static std::string fault_of_rerun(int number, Step first, int ranks,
                                    const std::string& place = R"(site = "activation")");

  // Whether rounding alone could have raised the held-out loss from `fault_free` to `loss`. It asks
  // for as few reruns as decide that, and remembers them for the next call.
  bool explains(double loss, double fault_free, Rerun rerun);

 private:
  std::vector<double> losses_;
};

}  // namespace ringfault
