#include <nlohmann/json.hpp>

#include "ringfault/kernels/cpu/cpu_device.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"
#include "support/program.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

TEST(Selftest, PassesOnTheCpuAndShowsTheMissingGpu) {
  const Outcome outcome = run_program({"selftest", "--duration", "10ms"}, "CUDA_VISIBLE_DEVICES=");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              testing::ContainsRegex("matmul +ok.*under load +ok.*GB/s.*cuda: SKIPPED.*passed"));
  EXPECT_EQ(run_program({"selftest", "--device", "cuda"}, "CUDA_VISIBLE_DEVICES=").status, 3);
  EXPECT_EQ(run_program({"selftest", "--duration", "10"}).status, 2);
}

TEST(Selftest, AnEmulatedRunSaysSo) {
  const std::vector<std::string> words{"--set=cluster.device=cuda-emulated", "--set=train.steps=1"};
  EXPECT_THAT(run_tiny_program(words).out, testing::HasSubstr("emulated on the CPU, not a GPU"));
  const Outcome as_json = run_tiny_program({words[0], words[1], "--json"});
  EXPECT_EQ(nlohmann::json::parse(as_json.out).at("device"), "cuda-emulated");
}

// The CPU, but every third matrix product leaves out its last term.
class FlakyDevice final : public Device {
  Address allocate(std::int64_t bytes) override {
    return memory_.allocate(DType::byte, bytes).address;
  }
  void release(Address /*address*/) noexcept override {}
  void execute(const Operation& operation) override {
    Operation changed = operation;
    auto* product = std::get_if<op::MatMul>(&changed);
    if (product != nullptr && ++products_ % 3 == 2 && product->depth > 1) --product->depth;
    memory_.device().run(changed);
  }
  void copy_from_host(Tensor target, const std::byte* source) override {
    memory_.device().upload(target, std::span(source, target.bytes()));
  }
  void copy_to_host(Tensor source, std::byte* target) override {
    memory_.device().download(source, std::span(target, source.bytes()));
  }
  void copy_from_peer(Tensor target, Device& peer, Tensor source) override {
    memory_.device().copy(target, peer, source);
  }

  DeviceMemory memory_{cpu::make_backend()->open({})};
  int products_ = 0;
};

struct FlakyBackend final : Backend {
  std::string name() const override { return "flaky"; }
  std::string description() const override { return name(); }
  bool exact() const override { return true; }
  std::int64_t free_bytes() const override { return 0; }
  AttentionMemory attention_memory(const op::AttentionShape& shape) const override {
    return cpu::make_backend()->attention_memory(shape);
  }
  std::unique_ptr<Device> open(Gpu /*gpu*/) const override {
    return std::make_unique<FlakyDevice>();
  }
};

TEST(Selftest, FindsADeviceThatErrsNowAndThen) {
  for (const auto& result : selftest::Reference().compare(FlakyBackend())) {
    EXPECT_EQ(result.failures.empty(), result.operation != "matmul") << result.operation;
  }
  const selftest::Soak soak = selftest::soak(FlakyBackend(), 16, Duration(0.01));
  EXPECT_EQ(soak.mismatches, (soak.repeats + 2) / 3);
}

}  // namespace
}  // namespace ringfault::test
