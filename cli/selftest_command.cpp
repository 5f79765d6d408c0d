#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"
#include "ringfault/net/nccl/nccl_cases.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kSelftestHelp{
    "selftest", "",
    "Runs every operation on each of this machine's devices, and compares the bits with the CPU's\n"
    "scalar path. Then it tries NCCL between the GPUs, and measures the checks' bandwidth.",
    "  ringfault selftest\n"
    "  CUDA_VISIBLE_DEVICES=3 ringfault selftest --device cuda --duration 10min\n"};

// Prints each part of the table as it is known, and collects the same as JSON.
class Selftest {
 public:
  Selftest(bool as_json, std::optional<Duration> duration)
      : as_json_(as_json), duration_(duration) {}

  // With `auto`, a GPU that is missing is a visible skip: on a GPU node that is itself the finding.
  void run(BackendKind kind) {
    if (kind != BackendKind::automatic) return examine_all(*open_backend(kind), kind);
    examine_all(*open_backend(BackendKind::cpu), BackendKind::cpu);
    std::unique_ptr<Backend> gpus;
    unless_missing("cuda", [&] { gpus = open_backend(BackendKind::cuda); });
    if (gpus) examine_all(*gpus, BackendKind::cuda);
  }

  bool finish() {
    const bool passed = failures_ == 0;
    json_["passed"] = passed;
    if (as_json_) fmt::print("{}\n", dumped(json_));
    say(fmt::format("selftest {}", passed ? "passed" : "FAILED"));
    return passed;
  }

 private:
  using Json = nlohmann::ordered_json;

  void examine_all(Backend& backend, BackendKind kind) {
    std::unique_ptr<Backend> fast;
    if (kind != BackendKind::cpu) {
      unless_missing("fast path", [&] { fast = open_backend(kind, Math::fast); });
    }
    int piece = 0;
    for (const std::string& hardware : backend.hardware()) {
      if (fast) fast->use_only(piece);
      backend.use_only(piece++);
      examine(backend, fast.get(), hardware);
    }
    if (kind == BackendKind::cuda || (kind != BackendKind::cpu && environment("RINGFAULT_NCCL"))) {
      if (unless_missing("NCCL", [] { nccl::Library::get(); })) {
        attempt("NCCL", [&] { examine_nccl(backend); });
      }
    }
  }

  void examine(const Backend& backend, const Backend* fast, const std::string& hardware) {
    const bool gpu = backend.name() == "cuda";
    const int failures_before = failures_;
    say(fmt::format("{}: {}", backend.name(), hardware));
    Json report{{"device", backend.name()},    {"hardware", hardware}, {"passed", nullptr},
                {"bytes_per_second", nullptr}, {"soak", nullptr},      {"fast_soak", nullptr}};
    std::vector<selftest::OperationResult> results = reference_.compare(backend);
    if (fast != nullptr)
      results.push_back(selftest::merged("fast path", reference_.compare(*fast)));
    for (const auto& [operation, cases, failures] : results) {
      row(operation, failures.empty(),
          failures.empty()
              ? counted(cases, "case")
              : fmt::format("{} of {} cases, first {}", failures.size(), cases, failures.front()));
      report["operations"].push_back(
          {{"operation", operation}, {"cases", cases}, {"failures", failures}});
    }
    // The cases are small, so only this reaches all of a GPU's multiprocessors.
    if (duration_ || gpu) {
      const Duration time = duration_.value_or(Duration(2)) / (fast == nullptr ? 1 : 2);
      attempt("under load", [&] { report["soak"] = soak("under load", backend, time); });
      const char* name = "fast path under load";
      if (fast != nullptr) attempt(name, [&] { report["fast_soak"] = soak(name, *fast, time); });
    }
    // The emulator's speed says nothing.
    if (backend.name() != "cuda-emulated") {
      attempt("bandwidth", [&] { report["bytes_per_second"] = bandwidth(backend); });
    }
    report["passed"] = failures_ == failures_before;
    json_["devices"].push_back(report);
  }

  Json soak(const char* name, const Backend& backend, Duration time) {
    const auto [repeats, mismatches] =
        selftest::soak(backend, backend.name() == "cuda" ? 4096 : 256, time);
    row(name, mismatches == 0,
        fmt::format("{} of {} differ from the first", mismatches, counted(repeats, "repeat")));
    return {{"repeats", repeats}, {"mismatches", mismatches}};
  }

  Json bandwidth(const Backend& backend) const {
    const auto [fingerprint, summarize] = selftest::measure_bandwidth(
        backend, std::int64_t{backend.name() == "cuda" ? 1024 : 128} << 20);
    say(fmt::format(
        "  measured: fingerprint {:.1f} GB/s; the fused pass of nonfinite and replay {:.1f} GB/s",
        fingerprint / 1e9, summarize / 1e9));
    return {{"fingerprint", fingerprint}, {"summarize", summarize}};
  }

  // A GPU that has failed once often fails every later call, and the report must outlive that.
  void attempt(const char* test, FunctionRef<void()> action) {
    try {
      action();
    } catch (const RunError& error) {
      row(test, false, error.what());
      json_["errors"].push_back(fmt::format("{}: {}", test, error.what()));
    }
  }

  void examine_nccl(Backend& backend) {
    std::vector<std::unique_ptr<Device>> owned;
    std::vector<Device*> devices;
    for (int piece = 0; piece < std::ssize(backend.hardware()); ++piece) {
      backend.use_only(piece);
      devices.push_back(owned.emplace_back(backend.open({})).get());
    }
    const nccl::Library& library = nccl::Library::get();
    say(fmt::format("NCCL {} from {}, on {}", library.version, library.path,
                    counted(std::ssize(devices), "device")));
    Json report{{"version", library.version}, {"library", library.path}, {"ranks", devices.size()}};
    for (const auto& [name, failure] : nccl::run_cases(devices)) {
      row(name, failure.empty(), failure);
      report["cases"].push_back(
          {{"case", name}, {"passed", failure.empty()}, {"failure", failure}});
    }
    report["transports"] = nccl::transports_in(library.log.text());
    json_["nccl"] = report;
  }

  bool unless_missing(const char* part, FunctionRef<void()> open) {
    try {
      open();
      return true;
    } catch (const RunError& error) {
      say(fmt::format("{}: SKIPPED: {}", part, error.what()));
      json_["skipped"].push_back(error.what());
      return false;
    }
  }

  void row(const std::string& test, bool passed, const std::string& detail) {
    failures_ += passed ? 0 : 1;

    say(std::string(trimmed(fmt::format("{:<27} {:<7} {}", test, passed ? "ok" : "FAILED", detail)))
            .insert(0, "  "));
  }

  void say(const std::string& line) const {
    if (!as_json_) fmt::print("{}\n", printable(line));
    std::fflush(stdout);
  }

  bool as_json_;
  std::optional<Duration> duration_;
  selftest::Reference reference_;
  int failures_ = 0;

  Json json_{{"passed", nullptr}, {"node", node_name()},      {"devices", Json::array()},
             {"nccl", nullptr},   {"skipped", Json::array()}, {"errors", Json::array()}};
};

}  // namespace

ExitStatus selftest_command(const std::vector<std::string>& words) {
  Arguments arguments(kSelftestHelp);
  arguments.add_option("device", "KIND",
                       "cpu, cuda or cuda-emulated (default: the CPU and any GPUs)");
  arguments.add_option("duration", "TIME",
                       "also keep each device under load, and compare every repeat");
  if (!arguments.parse(words)) return ExitStatus::ran;
  arguments.refuse_operands();
  const auto duration = parse_duration(arguments.text("duration").value_or(""));
  if (arguments.has("duration") && !duration)
    arguments.fail("--duration needs a unit, as in 90s or 10min");
  Document choice = Document::parse("");
  choice.set("device=" + arguments.text("device").value_or("auto"));
  const BackendKind kind = read_backend_kind(choice.root());

  Selftest selftest(arguments.has("json"), duration);
  selftest.run(kind);
  return selftest.finish() ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace ringfault::cli
