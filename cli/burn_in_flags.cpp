#include "ringfault/cli/burn_in_flags.hpp"

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"
#include "ringfault/kernels/selftest/burn_in/product_file.hpp"

namespace ringfault::cli {
namespace {

burn_in::Drill read_drill(const Arguments& arguments) {
  burn_in::Drill drill;
  const auto unit = arguments.whole_number("drill-unit", {0, burn_in::kUnknownUnit - 1});
  if (!unit) {
    arguments.forbid({"drill-magnitudes", "drill-share"}, "needs --drill-unit");
    return drill;
  }
  drill.unit = static_cast<int>(*unit);
  drill.share = arguments.number("drill-share", {0, 1}).value_or(1);
  if (const auto range = arguments.text("drill-magnitudes")) {
    const std::vector<std::string_view> ends = split(*range, ':');
    const auto least = parse_number(ends.front()), most = parse_number(ends.back());
    if (ends.size() != 2 || !least || !most || *least < 0 || *least >= *most || *most > 3e38) {
      arguments.fail("--drill-magnitudes must be two rising numbers from 0 to 3e38, as in " +
                     ("1e-6:1e-4, not '" + *range + "'"));
    }
    drill.least = static_cast<float>(*least);
    drill.most = static_cast<float>(*most);
  }
  return drill;
}

}  // namespace

void add_burn_in_flags(Arguments& arguments) {
  arguments.add_option("duration", "TIME", "run the burn-in for this long (default: 10s)");
  arguments.add_option("rate", "SHARE",
                       "say how long a burn-in must run to rule out a fault that strikes this "
                       "share of the products");
  arguments.add_option(
      "product", "FILE",
      "start with a failed product that the guard or a selftest saved, and keep repeating it");
  arguments.add_option("save-dir", "DIR",
                       "save the products that fail in this folder (default: the current folder)");
  arguments.add_option("memory", "SIZE",
                       "test at most this much memory (default: all that is free on a GPU)");
  arguments.add_option("drill-unit", "N",
                       "inject errors into execution unit N, to show that the test finds the unit");
  arguments.add_option("drill-magnitudes", "LOW:HIGH",
                       "inject those errors only for inputs of this magnitude");
  arguments.add_option("drill-share", "SHARE",
                       "inject those errors only into this share of the unit's tiles");
}

BurnInFlags read_burn_in_flags(const Arguments& arguments) {
  BurnInFlags flags{.rate = arguments.number("rate", {1e-15, 0.5}),
                    .save_folder = arguments.text("save-dir").value_or(".")};
  flags.is_asked_for =
      std::ranges::any_of(std::array{"duration", "rate", "product", "memory", "drill-unit"},
                          [&](const char* flag) { return arguments.has(flag); });
  flags.settings.duration = arguments.duration_or_zero("duration").value_or(Duration(10));
  if (const auto size = arguments.text("memory")) {
    flags.settings.memory_bytes = parse_size(*size);
    if (!flags.settings.memory_bytes)
      arguments.fail("--memory must be a size with a unit, as in 20GiB, not '" + *size + "'");
  }
  flags.settings.drill = read_drill(arguments);
  if (const auto file = arguments.text("product"))
    flags.settings.given = burn_in::load_product(*file);
  return flags;
}

}  // namespace ringfault::cli
