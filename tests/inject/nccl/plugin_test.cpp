// The built plug-in, called through both versions of NCCL's interface, over a transport that sends
// nothing. tests/net/nccl_link_faults_test.cpp has it under the real NCCL.
#include <gmock/gmock.h>

#include <cstdlib>

#include "ringfault/core/shared_library.hpp"
#include "ringfault/inject/nccl/net_abi.hpp"
#include "support/program.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

class NcclPlugin : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    set("NCCL_NET_PLUGIN", "ringfault," + null_plugin_);
    set("NCCL_NET_PLUGIN_REF_COUNT", "1");
  }

  void TearDown() override {
    for (const char* name : variables_) unsetenv(name);
  }

  void set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    variables_.push_back(name);
  }

  void set_faults(const std::string& text) {
    set("RINGFAULT_FAULTS", scratch_.write("faults.toml", text));
  }

  nccl::Net& table_in(const std::string& path, const std::string& version = GetParam()) const {
    return *static_cast<nccl::Net*>(
        SharedLibrary(path, "a plug-in").symbol(("ncclNetPlugin_" + version).c_str()));
  }

  // A copy of the plug-in has a state of its own.
  nccl::Net& load(const std::string& version = GetParam()) const {
    const std::string copy = scratch_.path("libnccl-net-ringfault.so");
    std::filesystem::copy_file(built_file("plugins/libnccl-net-ringfault.so"), copy);
    return table_in(copy, version);
  }

  static nccl::Net& started(nccl::Net& net) {
    void* context = nullptr;
    EXPECT_EQ(net.init(&context, 0, nullptr, nullptr, nullptr), nccl::kSuccess);
    return net;
  }

  static int pointer_kinds(const nccl::Net& net) {
    nccl::NetProperties properties{};
    net.get_properties(0, &properties);
    return properties.pointer_kinds;
  }

  // Sends a word of zeros, and returns it as the transport got it.
  static std::uint32_t send_word(const nccl::Net& net, int tag) {
    std::int64_t sends = 0;
    std::uint32_t word = 0;
    void* request = nullptr;
    int done = 0;
    net.isend(&sends, &word, sizeof word, tag, nullptr, nullptr, &request);
    net.test(request, &done, nullptr);
    EXPECT_EQ(std::pair(done, sends), std::pair(1, std::int64_t{1}));
    net.close_send(&sends);
    return word;
  }

  static constexpr const char* kFlipOnRank2 =
      "faults = [{site = 'link', layer = 'switch', rank = 2, bit = 4, lifetime = 'permanent'}]";
  Scratch scratch_;
  std::string null_plugin_ = built_file("tests/libnccl-net-null.so");
  std::vector<const char*> variables_;
};

TEST_P(NcclPlugin, WithoutFaultsNcclCallsTheTransportItself) {
  // The job has loaded the vendor's plug-in first, and its symbols are global.
  const nccl::Net& vendor = table_in(null_plugin_);
  const nccl::Net& net = started(load());
  EXPECT_STREQ(net.name, "ringfault/Null");
  EXPECT_STREQ(vendor.name, "Null");
  EXPECT_EQ(net.isend, vendor.isend);
  EXPECT_EQ(pointer_kinds(net), 7);
}

TEST_P(NcclPlugin, TakesTheRankFromTheInnermostLauncher) {
  set_faults(kFlipOnRank2);
  for (const auto& [name, value] : {std::pair{"RANK", "2"},
                                    {"WORLD_SIZE", "4"},
                                    {"SLURM_PROCID", "0"},
                                    {"SLURM_STEP_NUM_TASKS", "2"}})
    set(name, value);
  const nccl::Net& net = started(load());
  EXPECT_EQ(send_word(net, /*tag=*/0), 16);
  EXPECT_EQ(pointer_kinds(net), nccl::kHostPointers);
}

TEST_P(NcclPlugin, WithoutALauncherTakesTheRankFromEachMessage) {
  set_faults(kFlipOnRank2);
  const nccl::Net& net = started(load());
  EXPECT_EQ(send_word(net, /*tag=*/1), 0);
  EXPECT_EQ(send_word(net, /*tag=*/2), 16);
}

TEST_P(NcclPlugin, DelaysLeaveGpuDirectOn) {
  set_faults("links = [{from = 'all', post_fec_ber = 1e-9}]");
  set("NCCL_NET", "NULL");
  const nccl::Net& net = started(load());
  EXPECT_STREQ(net.name, "NULL");
  EXPECT_EQ(pointer_kinds(net), 7);
  EXPECT_NE(net.isend, table_in(null_plugin_).isend);
}

TEST_P(NcclPlugin, EndsTheProcessWhereNcclWouldGoOnWithoutIt) {
  set_faults("links = [{pre_fec_ber = 2}]");
  nccl::Net& net = load();
  EXPECT_EXIT(started(net), testing::ExitedWithCode(2), "faults.toml:1: links.0..pre_fec_ber");
  set_faults(kFlipOnRank2);
  EXPECT_EXIT(started(table_in(scratch_.path("libnccl-net-ringfault.so"), "v6")),
              testing::ExitedWithCode(3), "needs NCCL 2.28 or later");
  set("NCCL_NET_PLUGIN", "ringfault,none");
  EXPECT_EXIT(started(net), testing::ExitedWithCode(3), "NCCL's own transports cannot be reached");
}

TEST_P(NcclPlugin, SaysAtTheEndThatAFaultNeverFired) {
  set_faults(kFlipOnRank2);
  set("RINGFAULT_RANK", "2");
  EXPECT_EXIT((started(load()), std::exit(0)), testing::ExitedWithCode(0),
              "rank 2 sent 0 messages, and faults.0 never fired");
}

INSTANTIATE_TEST_SUITE_P(Abi, NcclPlugin, testing::Values("v11", "v12"),
                         [](const auto& test) { return test.param; });

TEST(NcclDrill, AJobWithAFaultFileTouchesNoNodeWithoutTheDrillFlag) {
  const std::vector<std::string> words{"--set=train.steps=1", "--set=nodes.scheduler=slurm",
                                       "--execute"};
  const Outcome outcome = run_tiny_program(words, "RINGFAULT_FAULTS=faults.toml");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              testing::HasSubstr("RINGFAULT_FAULTS injects faults, so --execute would"));
  EXPECT_THAT(outcome.err, testing::HasSubstr("this job does not use NCCL"));
}

}  // namespace
}  // namespace ringfault::test
