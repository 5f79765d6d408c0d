#include "ringfault/inject/value_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/elements.hpp"
#include "ringfault/inject/precision.hpp"

namespace ringfault {
namespace {

class MappedValues final : public Corruption {
 public:
  MappedValues(std::string action, std::function<float(float)> map)
      : action_(std::move(action)), map_(std::move(map)) {}

  std::string action() const override { return action_; }

  void apply(Device& device, Tensor tensor, Elements elements, std::int64_t /*occasion*/,
             Log log) const override {
    std::vector<float> values = read_elements(device, tensor, elements);
    for (float& value : values) value = map_(value);
    write_elements(device, tensor, elements, values, log);
  }

 private:
  std::string action_;
  std::function<float(float)> map_;
};

class ShiftedValues final : public Corruption {
 public:
  explicit ShiftedValues(std::int64_t distance) : distance_(distance) {}

  std::string action() const override {
    return fmt::format("reads {} too {} in", counted(std::abs(distance_), "element"),
                       distance_ > 0 ? "far" : "early");
  }

  void apply(Device& device, Tensor tensor, Elements elements, std::int64_t /*occasion*/,
             Log log) const override {
    const std::vector<float> whole = read_elements(device, tensor, {0, tensor.count});
    const std::int64_t first = elements.index + distance_ % tensor.count + tensor.count;
    std::vector<float> values(elements.count);
    for (std::int64_t i = 0; i < elements.count; ++i)
      values[i] = whole[(first + i * elements.stride) % tensor.count];
    write_elements(device, tensor, elements, values, log);
  }

 private:
  std::int64_t distance_;
};

}  // namespace

std::shared_ptr<const Corruption> read_scale(const CorruptionContext& context) {
  const auto factor = static_cast<float>(context.fault.number("factor", 2, {-3e38, 3e38}));
  return std::make_shared<MappedValues>(fmt::format("multiplies by {}", factor),
                                        [factor](float value) { return value * factor; });
}

std::shared_ptr<const Corruption> read_add(const CorruptionContext& context) {
  const auto addend = static_cast<float>(context.fault.number("value", 1, {-3e38, 3e38}));
  return std::make_shared<MappedValues>(fmt::format("adds {} to", addend),
                                        [addend](float value) { return value + addend; });
}

std::shared_ptr<const Corruption> read_clamp(const CorruptionContext& context) {
  const auto limit = static_cast<float>(context.fault.number("limit", 1, {0, 3e38}));
  return std::make_shared<MappedValues>(
      fmt::format("clamps to a magnitude of {}", limit),
      [limit](float value) { return std::clamp(value, -limit, limit); });
}

std::shared_ptr<const Corruption> read_shift(const CorruptionContext& context) {
  constexpr std::int64_t kFurthest = std::int64_t{1} << 40;
  const std::int64_t distance = context.fault.integer("by", 1, {-kFurthest, kFurthest});
  if (distance == 0) context.fault.fail("by", "0 would move nothing");
  return std::make_shared<ShiftedValues>(distance);
}

std::shared_ptr<const Corruption> read_narrow(const CorruptionContext& context) {
  const Precision precision = Precision::read(context.fault, "bf16");
  if (precision.name == "fp32")
    context.fault.fail("to", "rounding to fp32 would change nothing, since no tensor is wider");
  return std::make_shared<MappedValues>(
      "rounds to " + precision.name, [precision](float value) { return precision.round(value); });
}

}  // namespace ringfault
