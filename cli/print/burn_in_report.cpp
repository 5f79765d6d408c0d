#include "ringfault/cli/print/burn_in_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/cli/print/burn_in_finding.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/kernels/selftest/burn_in/exclusion.hpp"

namespace ringfault::cli {
namespace {

// In the order of burn_in::Path.
constexpr std::array kSoakRows{"under load", "fast path under load", "vector units",
                               "matrix units"};
constexpr std::array kSoakKeys{"soak", "fast_soak", "vector_soak", "matrix_soak"};

// Rounded towards the higher rate.
std::string one_in(double rate) {
  return rate > 0.1 ? fmt::format("{:.2f}", std::ceil(100 * rate) / 100)
                    : "1 in " + with_commas(static_cast<std::int64_t>(1 / rate));
}

class BurnInReport {
 public:
  using Json = SelftestReport::Json;

  BurnInReport(SelftestReport& report, const BurnInOutcome& outcome, const BurnInFlags& flags)
      : report_(report), outcome_(outcome), result_(outcome.result), flags_(flags) {}

  void add_to(Json& device, const std::string& name) {
    for (const burn_in::Path path : burn_in::kPaths)
      device[kSoakKeys[static_cast<int>(path)]] = soak(path);
    Json& json = device["burn_in"];
    json = {{"seconds", result_.elapsed.count()},
            {"units", result_.units},
            {"units_tested", result_.units_tested},
            {"magnitudes", nullptr},
            {"excluded_interval_seconds", nullptr},
            {"memory", memory()},
            {"findings", Json::array()}};
    if (result_.ran_out_of_memory()) {
      report_.skip("the rest of the burn-in", result_.error);
    } else if (!result_.error.empty()) {
      report_.error("burn-in", result_.error);
    }
    say_what_was_covered(json);
    for (const burn_in::Finding& finding : result_.findings.list) {
      const auto saved = outcome_.saved.find(finding.product.get());
      const std::string file = saved == outcome_.saved.end() ? "" : saved->second.string();
      const std::vector<std::string> lines = lines_on(finding, file);
      for (const std::string& line : lines) report_.say("  " + line);
      json["findings"].push_back(json_of_finding(finding, file));
      json["findings"].back()["lines"] = lines;
    }
    device["bad_units"] = result_.findings.bad_units();
    report_.name_bad_units(name, result_.findings.bad_units());
    for (const std::string& gap : gaps(name)) {
      report_.leave_unfinished(gap);
      device["incomplete"] = true;
    }
  }

 private:
  // With a drill, the absence of wrong results says that the drill never struck, and no more.
  bool excludes() const {
    return !result_.found_fault() && !result_.ran_out_of_memory() && !flags_.has_drill();
  }

  Json soak(burn_in::Path path) {
    const burn_in::Tally& tally = result_.findings.tally(path);
    bool passed = true;
    std::int64_t wrong_elements = 0;
    for (const burn_in::Finding& finding : result_.findings.list) {
      passed = passed && finding.path != path;
      wrong_elements += finding.path == path ? finding.wrong_elements : 0;
    }
    if (tally.products == 0 && passed) return nullptr;
    Json json{{"wrong_elements", wrong_elements},   {"repeats", tally.products},
              {"mismatches", tally.wrong_products}, {"given_repeats", tally.given_products},
              {"excluded_rate", nullptr},           {"seconds_for_rate", nullptr}};
    json["flops_per_second"] = tally.flops / tally.time.count();
    std::string detail = counted(tally.products, "product");
    if (flags_.settings.given)
      detail += fmt::format(" ({} given)", with_commas(tally.given_products));
    if (tally.flops > 1e12 * tally.time.count())
      detail += fmt::format(" at {:.0f} TFLOP/s", tally.flops / tally.time.count() / 1e12);
    if (!passed) detail += fmt::format(", {} wrong", with_commas(tally.wrong_products));
    // The fault that a given product has shown may need those very inputs.
    const std::int64_t trials = flags_.settings.given ? tally.given_products : tally.products;
    if (excludes() && trials > 0) {
      json["excluded_rate"] = burn_in::excluded_rate(trials);
      detail += "; excludes a rate of " + one_in(burn_in::excluded_rate(trials));
    }
    if (excludes() && trials > 0 && flags_.rate) {
      const Duration needed = result_.elapsed * burn_in::products_to_exclude(*flags_.rate) /
                              static_cast<double>(trials);
      json["seconds_for_rate"] = needed.count();
      detail += fmt::format("; {:g} takes {}", *flags_.rate, format_duration(needed));
    }
    report_.row(kSoakRows[static_cast<int>(path)], passed, detail);
    return json;
  }

  Json memory() {
    const burn_in::MemoryResult& memory = result_.memory;
    if (memory.bytes == 0 || memory.passes == 0) return nullptr;
    std::string detail = fmt::format("{} in {}", format_size(static_cast<double>(memory.bytes)),
                                     counted(memory.passes, "pass", "passes"));
    if (memory.wrong_blocks > 0) detail += "; " + counted(memory.wrong_blocks, "wrong block");
    const std::string address = fmt::format("{:#x}", memory.first_address.value_or(0));
    if (memory.first_address) {
      detail += fmt::format(", with {} wrong in {}, the first at {}",
                            numbered("bit", set_bits(std::bitset<64>(memory.bits))),
                            counted(memory.wrong_words, "word"), address);
    }
    report_.row("memory", memory.wrong_blocks == 0, detail);
    return {{"bytes", memory.bytes},
            {"passes", memory.passes},
            {"wrong_blocks", memory.wrong_blocks},
            {"wrong_words", memory.wrong_words},
            {"bits", set_bits(std::bitset<64>(memory.bits))},
            {"first_address", memory.first_address ? Json(address) : Json()}};
  }

  void say_what_was_covered(Json& json) const {
    std::string line = "  burn-in: " + format_duration(result_.elapsed);
    if (result_.units > 0) line += " on " + counted(result_.units_tested, "unit");
    if (const auto [low, high] = result_.magnitudes; low < high) {
      line += fmt::format(", with inputs from 2^{} to 2^{}", low, high);
      json["magnitudes"] = {std::ldexp(1.0, low), std::ldexp(1.0, high)};
    }
    report_.say(line);
    if (!excludes()) return;
    const Duration interval = burn_in::excluded_interval(result_.elapsed);
    json["excluded_interval_seconds"] = interval.count();
    report_.say(
        fmt::format("  with 95% confidence it excludes the rates above, and any fault that strikes "
                    "more than once in {} of this load",
                    format_duration(interval)));
  }

  std::vector<std::string> gaps(const std::string& name) const {
    if (result_.ran_out_of_memory()) {
      return {fmt::format(
          "the burn-in of {} ran out of memory; stop other jobs, or give a smaller --memory",
          name)};
    }
    std::vector<std::string> clauses;
    if (result_.interrupted) clauses.emplace_back("the burn-in was interrupted");
    if (result_.units_tested < result_.units) {
      clauses.push_back(fmt::format("only {} of the {} units of {} got work", result_.units_tested,
                                    result_.units, name));
    }
    const int unit = flags_.settings.drill.unit;
    if (flags_.has_drill() && std::ranges::count(result_.findings.bad_units(), unit) == 0) {
      clauses.push_back(
          fmt::format("the drill on unit {} of {} was not found; run for longer", unit, name));
    }
    return clauses;
  }

  SelftestReport& report_;
  const BurnInOutcome& outcome_;
  const burn_in::Result& result_;
  const BurnInFlags& flags_;
};

}  // namespace

void report_burn_in(SelftestReport& report, SelftestReport::Json& device, const std::string& name,
                    const BurnInOutcome& outcome, const BurnInFlags& flags) {
  BurnInReport(report, outcome, flags).add_to(device, name);
}

}  // namespace ringfault::cli
