#include "ringfault/cli/selftest_steps.hpp"

#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/kernels/selftest/bandwidth.hpp"
#include "ringfault/kernels/selftest/soak.hpp"
#include "ringfault/net/nccl/nccl_cases.hpp"

namespace ringfault::cli {
namespace {

// A GPU that has failed once often fails every later call, and the report must outlive that. The
// result of such a step is null.
template <class Step>
SelftestReport::Json attempt_step(SelftestReport& report, const char* name, const Step& step) {
  try {
    return step();
  } catch (const RunError& error) {
    report.error(name, error.what());
    return nullptr;
  }
}

SelftestReport::Json soak_step(SelftestReport& report, const char* name, const Backend& backend,
                               Duration time) {
  return attempt_step(report, name, [&]() -> SelftestReport::Json {
    const selftest::Soak soak =
        selftest::soak(backend, backend.name() == "cuda" ? 4096 : 264, time);
    report.row(name, soak.passed(),
               fmt::format("{} wrong in the first product; {} of {} differ from it",
                           counted(soak.wrong_elements, "element"), soak.mismatches,
                           counted(soak.repeats, "repeat")));
    return {{"wrong_elements", soak.wrong_elements},
            {"repeats", soak.repeats},
            {"mismatches", soak.mismatches}};
  });
}

SelftestReport::Json bandwidth_step(SelftestReport& report, const Backend& backend) {
  return attempt_step(report, "bandwidth", [&]() -> SelftestReport::Json {
    const auto [fingerprint, summarize] =
        selftest::measure_bandwidth(backend, backend.name() == "cuda" ? 1024 : 128);
    report.say(fmt::format(
        "  measured: fingerprint {:.1f} GB/s; the fused pass of nonfinite and replay {:.1f} GB/s",
        fingerprint / 1e9, summarize / 1e9));
    return {{"fingerprint", fingerprint}, {"summarize", summarize}};
  });
}

SelftestReport::Json nccl_step(SelftestReport& report, Backend& backend) {
  std::vector<std::unique_ptr<Device>> owned;
  std::vector<Device*> devices;
  for (int piece = 0; piece < std::ssize(backend.hardware()); ++piece) {
    backend.use_only(piece);
    devices.push_back(owned.emplace_back(backend.open({})).get());
  }
  const nccl::Library& library = nccl::Library::get();
  report.say(fmt::format("NCCL {} from {}, on {}", library.version, library.path,
                         counted(std::ssize(devices), "device")));
  SelftestReport::Json json{
      {"version", library.version}, {"library", library.path}, {"ranks", devices.size()}};
  for (const auto& [name, failure] : nccl::run_cases(devices)) {
    report.row(name, failure.empty(), failure);
    json["cases"].push_back({{"case", name}, {"passed", failure.empty()}, {"failure", failure}});
  }
  json["transports"] = nccl::transports_in(library.log.text());
  return json;
}

}  // namespace

void examine_device(SelftestReport& report, const selftest::Reference& reference,
                    const SelftestSubject& subject, std::optional<Duration> duration) {
  const auto& [exact, fast, hardware] = subject;
  const int failures_before = report.failures();
  report.say(fmt::format("{}: {}", exact.name(), hardware));
  SelftestReport::Json json{{"device", exact.name()}, {"hardware", hardware},
                            {"passed", nullptr},      {"bytes_per_second", nullptr},
                            {"soak", nullptr},        {"fast_soak", nullptr}};
  std::vector<selftest::OperationResult> results = reference.compare(exact);
  if (fast != nullptr) results.push_back(selftest::merged("fast path", reference.compare(*fast)));
  for (const auto& [operation, cases, failures] : results) {
    report.row(operation, failures.empty(),
               failures.empty() ? counted(cases, "case")
                                : fmt::format("{} of {} cases, first {}", failures.size(), cases,
                                              failures.front()));
    json["operations"].push_back(
        {{"operation", operation}, {"cases", cases}, {"failures", failures}});
  }
  // The cases are small, so only a soak reaches all of a GPU's multiprocessors.
  if (duration || exact.name() == "cuda") {
    const Duration time = duration.value_or(Duration(2)) / (fast == nullptr ? 1 : 2);
    json["soak"] = soak_step(report, "under load", exact, time);
    if (fast != nullptr) json["fast_soak"] = soak_step(report, "fast path under load", *fast, time);
  }
  // The emulator's speed says nothing.
  if (exact.name() != "cuda-emulated") json["bytes_per_second"] = bandwidth_step(report, exact);
  json["passed"] = report.failures() == failures_before;
  report.json()["devices"].push_back(json);
}

void examine_nccl(SelftestReport& report, Backend& backend) {
  const auto json = attempt_step(report, "NCCL", [&] { return nccl_step(report, backend); });
  report.json()["nccl"] = json;
}

}  // namespace ringfault::cli
