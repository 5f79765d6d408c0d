#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kSelftestHelp{
    "selftest", "",
    "Runs every operation on each of this machine's devices, compares the bits with the CPU's "
    "scalar\n"
    "path, and measures the checks' bandwidth.",
    "  ringfault selftest\n"
    "  CUDA_VISIBLE_DEVICES=3 ringfault selftest --device cuda --duration 10min\n"};

struct DeviceReport {
  std::string device, hardware;
  std::vector<selftest::OperationResult> operations;
  // Empty for the emulator, whose speed says nothing.
  std::optional<selftest::Bandwidth> bandwidth;
  std::optional<selftest::Soak> soak;

  bool passed() const {
    const auto failed = [](const auto& result) { return !result.failures.empty(); };
    return std::none_of(operations.begin(), operations.end(), failed) &&
           (!soak || soak->mismatches == 0);
  }
};

DeviceReport examine(const Backend& backend, std::string hardware,
                     const selftest::Reference& reference, std::optional<Duration> duration) {
  const bool gpu = backend.name() == "cuda";
  DeviceReport report{backend.name(), std::move(hardware), reference.compare(backend)};
  if (backend.name() != "cuda-emulated") {
    report.bandwidth = selftest::measure_bandwidth(backend, std::int64_t{gpu ? 1024 : 128} << 20);
  }
  if (duration) report.soak = selftest::soak(backend, gpu ? 4096 : 256, *duration);
  return report;
}

void print_table(const DeviceReport& report) {
  const auto row = [](const std::string& test, bool passed, const std::string& detail) {
    fmt::print("  {:<15} {:<7} {}\n", test, passed ? "ok" : "FAILED", detail);
  };
  fmt::print("{}: {}\n", report.device, report.hardware);
  for (const auto& [operation, cases, failures] : report.operations) {
    row(operation, failures.empty(),
        failures.empty()
            ? counted(cases, "case")
            : fmt::format("{} of {} cases, first {}", failures.size(), cases, failures.front()));
  }
  if (report.soak) {
    row("under load", report.soak->mismatches == 0,
        fmt::format("{} of {} differ from the first", report.soak->mismatches,
                    counted(report.soak->repeats, "repeat")));
  }
  if (report.bandwidth) {
    fmt::print(
        "  measured: fingerprint {:.1f} GB/s; the fused pass of nonfinite and replay {:.1f} GB/s\n",
        report.bandwidth->fingerprint / 1e9, report.bandwidth->summarize / 1e9);
  }
}

nlohmann::ordered_json json_of(const DeviceReport& report) {
  nlohmann::ordered_json json{{"device", report.device},
                              {"hardware", report.hardware},
                              {"passed", report.passed()},
                              {"bytes_per_second", nullptr},
                              {"soak", nullptr}};
  for (const auto& [operation, cases, failures] : report.operations) {
    json["operations"].push_back(
        {{"operation", operation}, {"cases", cases}, {"failures", failures}});
  }
  if (report.bandwidth) {
    json["bytes_per_second"] = {{"fingerprint", report.bandwidth->fingerprint},
                                {"summarize", report.bandwidth->summarize}};
  }
  if (report.soak) {
    json["soak"] = {{"repeats", report.soak->repeats}, {"mismatches", report.soak->mismatches}};
  }
  return json;
}

// With `auto`, a GPU that is missing is a visible skip: on a GPU node that is itself the finding.
std::vector<std::unique_ptr<Backend>> backends_for(const std::string& device,
                                                   std::vector<std::string>& skipped) {
  Document choice = Document::parse("");
  choice.set("device=" + device);
  const BackendKind kind = read_backend_kind(choice.root());
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(open_backend(kind == BackendKind::automatic ? BackendKind::cpu : kind));
  try {
    if (kind == BackendKind::automatic) backends.push_back(open_backend(BackendKind::cuda));
  } catch (const RunError& error) {
    skipped.emplace_back(error.what());
  }
  return backends;
}

}  // namespace

ExitStatus selftest_command(const std::vector<std::string>& words) {
  Arguments arguments(kSelftestHelp);
  arguments.add_option("device", "KIND",
                       "cpu, cuda or cuda-emulated (default: the CPU and any GPUs)");
  arguments.add_option("duration", "TIME",
                       "also keep each device under load, and compare every repeat");
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (!arguments.operands().empty())
    arguments.fail("unexpected '" + arguments.operands().front() + "'");
  const auto duration = parse_duration(arguments.text("duration").value_or(""));
  if (arguments.has("duration") && !duration)
    arguments.fail("--duration needs a unit, as in 90s or 10min");

  std::vector<std::string> skipped;
  const auto backends = backends_for(arguments.text("device").value_or("auto"), skipped);
  const selftest::Reference reference;
  nlohmann::ordered_json devices;
  bool passed = true;
  for (const auto& backend : backends) {
    int piece = 0;
    for (const std::string& hardware : backend->hardware()) {
      backend->use_only(piece++);
      const DeviceReport report = examine(*backend, hardware, reference, duration);
      passed = passed && report.passed();
      devices.push_back(json_of(report));
      if (!arguments.has("json")) print_table(report);
    }
  }
  if (arguments.has("json")) {
    const nlohmann::ordered_json json{
        {"passed", passed}, {"devices", devices}, {"skipped", skipped}};
    fmt::print("{}\n", json.dump(2));
  } else {
    for (const std::string& reason : skipped) fmt::print("cuda: SKIPPED: {}\n", printable(reason));
    fmt::print("selftest {}\n", passed ? "passed" : "FAILED");
  }
  return passed ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace ringfault::cli
