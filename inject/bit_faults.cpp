#include "ringfault/inject/bit_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/elements.hpp"

namespace ringfault {
namespace {

// Occasions are not negative, so this draw is apart from those of `random` faults.
constexpr Draw kBitDraw{.step = -1};

class BitFault final : public Corruption {
 public:
  // With `noise`, each element's pattern is drawn from it.
  BitFault(std::string action, std::uint32_t keep, std::uint32_t pattern,
           std::optional<RandomStream> noise = std::nullopt)
      : action_(std::move(action)), keep_(keep), pattern_(pattern), noise_(noise) {}

  std::string action() const override { return action_; }

  void apply(Device& device, Tensor tensor, Elements elements, std::int64_t occasion,
             Log log) const override {
    const auto pattern = [&](std::int64_t i) {
      return noise_ ? static_cast<std::uint32_t>(noise_->bits({occasion, 0, i})) : pattern_;
    };
    corrupt_elements(device, tensor, elements, keep_, pattern, log);
  }

 private:
  std::string action_;
  std::uint32_t keep_;
  std::uint32_t pattern_;
  std::optional<RandomStream> noise_;
};

struct ChosenBits {
  std::uint32_t mask = 0;
  std::string name;
};

ChosenBits read_bits(const CorruptionContext& context) {
  const Table& fault = context.fault;
  const std::int64_t width = 8 * bytes_per_element(context.type);
  const char* key = fault.has("bits") ? "bits" : "bit";
  std::vector<std::int64_t> bits = fault.integers("bits", {0, 1024});
  if (fault.has("bits")) {
    fault.forbid("bit", "give bit or bits, not both");
    if (bits.empty()) fault.fail(key, "names no bit");
  } else {
    // The table may hold a bit that was drawn earlier for a type of another width.
    const std::int64_t drawn = context.random.below(width, kBitDraw);
    const std::int64_t written = fault.integer(key, drawn, {0, 1024});
    bits = {fault.has(key) ? written : drawn};
  }
  ChosenBits chosen;
  for (const std::int64_t bit : bits) {
    if (bit >= width) {
      fault.fail(key, fmt::format("there is no bit {}: this site holds {}, with bits 0 to {}", bit,
                                  width == 16 ? "bf16" : "fp32", width - 1));
    }
    const std::uint32_t flag = 1U << (bit + 32 - width);
    if ((chosen.mask & flag) != 0) fault.fail(key, fmt::format("names bit {} twice", bit));
    chosen.mask |= flag;
  }
  std::sort(bits.begin(), bits.end());
  chosen.name = numbered("bit", {bits.begin(), bits.end()});
  return chosen;
}

std::shared_ptr<const Corruption> overwrite(const std::string& value_name, std::uint32_t bits) {
  return std::make_shared<BitFault>(fmt::format("writes {} to", value_name), 0, bits);
}

}  // namespace

std::shared_ptr<const Corruption> read_flip(const CorruptionContext& context) {
  const ChosenBits bits = read_bits(context);
  return std::make_shared<BitFault>(fmt::format("flips {} of", bits.name), ~0U, bits.mask);
}

std::shared_ptr<const Corruption> read_stuck(const CorruptionContext& context) {
  const ChosenBits bits = read_bits(context);
  const std::int64_t level = context.fault.integer("value", 1, {0, 1});
  return std::make_shared<BitFault>(fmt::format("holds {} at {} in", bits.name, level), ~bits.mask,
                                    level == 1 ? bits.mask : 0);
}

std::shared_ptr<const Corruption> read_zero(const CorruptionContext& /*context*/) {
  return overwrite("zero", 0);
}

std::shared_ptr<const Corruption> read_random(const CorruptionContext& context) {
  return std::make_shared<BitFault>("writes random bits to", 0, 0, context.random);
}

std::shared_ptr<const Corruption> read_nan(const CorruptionContext& /*context*/) {
  return overwrite("NaN", kCanonicalNan);
}

std::shared_ptr<const Corruption> read_inf(const CorruptionContext& /*context*/) {
  return overwrite("Inf", kInfinityBits);
}

std::shared_ptr<const Corruption> read_set(const CorruptionContext& context) {
  const double value = context.fault.any_number("value", 0);
  auto stored = static_cast<float>(value);
  if (context.type == DType::bf16) stored = widen(narrow<Bf16>(stored));
  if (std::isfinite(value) && !std::isfinite(stored)) {
    context.fault.fail("value", fmt::format("{} is too large for the stored type", value));
  }
  return overwrite(fmt::format("{}", stored), bits_of(stored));
}

}  // namespace ringfault
