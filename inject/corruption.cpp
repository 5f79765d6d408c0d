#include "ringfault/inject/corruption.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "ringfault/inject/bit_faults.hpp"
#include "ringfault/inject/value_faults.hpp"

namespace ringfault {
namespace {

struct KindRow {
  const char* name;
  std::shared_ptr<const Corruption> (*read)(const CorruptionContext&);
  std::vector<std::string> keys;
  bool whole = false;
};

const std::vector<KindRow>& kinds() {
  static const std::vector<KindRow> rows{
      {"flip", read_flip, {"bit", "bits"}},
      {"stuck", read_stuck, {"bit", "bits", "value"}},
      {"zero", read_zero, {}},
      {"random", read_random, {}},
      {"nan", read_nan, {}},
      {"inf", read_inf, {}},
      {"set", read_set, {"value"}},
      {"scale", read_scale, {"factor"}, true},
      {"shift", read_shift, {"by"}, true},
      {"narrow", read_narrow, {"to", "amax"}, true},
      {"add", read_add, {"value"}, true},
      {"clamp", read_clamp, {"limit"}, true},
  };
  return rows;
}

}  // namespace

std::vector<std::string> corruption_names() {
  std::vector<std::string> names;
  for (const KindRow& kind : kinds()) names.emplace_back(kind.name);
  return names;
}

bool strikes_whole_tensors(const Table& fault) {
  return fault.row("kind", "flip", kinds()).whole;
}

std::shared_ptr<const Corruption> read_corruption(const CorruptionContext& context) {
  const KindRow& kind = context.fault.row("kind", "flip", kinds());
  for (const KindRow& other : kinds()) {
    for (const std::string& key : other.keys) {
      if (std::count(kind.keys.begin(), kind.keys.end(), key) == 0) {
        context.fault.forbid(key, fmt::format("has no meaning for kind = \"{}\"", kind.name));
      }
    }
  }
  return kind.read(context);
}

}  // namespace ringfault
