#pragma once

#include <memory>
#include <string>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/table.hpp"
#include "ringfault/kernels/device.hpp"

namespace ringfault {

// Elements index, index + stride, and so on, of a flattened tensor.
struct Elements {
  std::int64_t index = 0;
  std::int64_t count = 1;
  std::int64_t stride = 1;

  std::int64_t span() const { return (count - 1) * stride + 1; }
};

struct ElementChange {
  std::int64_t index = 0;
  float before = 0;
  float after = 0;

  bool changed() const { return bits_of(before) != bits_of(after); }
};

// A kind of fault: what happens to the elements that it hits. It needs only a tensor.
class Corruption {
 public:
  using Log = FunctionRef<void(const ElementChange&)>;

  Corruption() = default;
  Corruption(const Corruption&) = delete;
  Corruption& operator=(const Corruption&) = delete;
  virtual ~Corruption() = default;

  // As in "the fault <flips bit 30 of> an element".
  virtual std::string action() const = 0;
  // `occasion` keys any random bits: one occasion always gives the same.
  virtual void apply(Device& device, Tensor tensor, Elements elements, std::int64_t occasion,
                     Log log) const = 0;
};

struct CorruptionContext {
  const Table& fault;
  DType type;
  // The fault's own stream.
  RandomStream random;
};

std::vector<std::string> corruption_names();
// Whether the fault's `kind` is one that strikes all elements, unless it is told otherwise.
bool strikes_whole_tensors(const Table& fault);

// Reads `kind` and the keys of that kind.
std::shared_ptr<const Corruption> read_corruption(const CorruptionContext& context);

}  // namespace ringfault
