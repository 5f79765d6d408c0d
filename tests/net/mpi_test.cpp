#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <set>

#include "ringfault/results/campaign_file.hpp"
#include "support/restarts.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

class Mpi : public testing::Test {
 protected:
  void SetUp() override {
    const std::filesystem::path plugins = built_file("plugins");
    if (!exists(plugins / "libringfault_mpi.so"))
      GTEST_SKIP() << "no MPI plug-in; `make test-all` installs MPI";
  }

  // On this machine alone, over shared memory. Open MPI never frees all it allocates.
  static std::string mpirun(int processes) {
    return fmt::format(
        "ASAN_OPTIONS=detect_leaks=0 timeout 120 mpirun --allow-run-as-root --oversubscribe --host "
        "localhost:{0} "
        "--mca pml ob1 --mca btl self,vader -np {0}",
        processes);
  }

  // The victim sends itself the signal once the job has written checkpoint 10.
  Outcome run_and_signal(const char* signal, const std::string& fault = "faults=[]") {
    const std::string checkpoint = scratch_.path("kept/step-00000010.safetensors");
    const std::string script = scratch_.write(
        "signal.sh",
        signal_when("OMPI_COMM_WORLD_RANK", victim_, checkpoint, signal) + "\nexec \"$@\"");
    return run_tiny_program(
        {"--set=train.steps=1000000", "--set=cluster.timeout=4s", "--set=" + fault,
         "--set=train.keep_checkpoints=500", "--set=train.checkpoint_dir=" + scratch_.path("kept")},
        mpirun(5) + " sh " + script);
  }

  Scratch scratch_;
  int victim_ = 2;
};

TEST_F(Mpi, AKilledJobResumesAsIfUnbroken) {
  const auto launcher = [](const Scratch& scratch, const std::string& leader) {
    return mpirun(5) + " --mca odls_base_sigkill_timeout 0 sh " +
           scratch.write("leader.sh",
                         "if [ $OMPI_COMM_WORLD_RANK = 0 ]; then " + leader + "; fi\nexec \"$@\"");
  };
#ifdef RINGFAULT_SANITIZE
  EXPECT_EQ(expect_unbroken_results("KILL_AT", 70, 2, launcher), 2);
#else
  EXPECT_GE(expect_unbroken_results("KILL_AT", 17, 9, launcher), 5);
#endif
}

TEST_F(Mpi, FaultsChecksAndSparesGiveWhatOneProcessGives) {
  // Node 0, which also keeps the files, is replaced first.
  const std::vector<std::string> words{
      "--json",
      "--set=cluster.nodes=3",
      "--set=cluster.gpus_per_node=2",
      "--set=cluster.spare_nodes=3",
      "--set=train.bucket_size=5KB",
      "--set=model.tied=false",
      "--set=recovery.retests=3",
      "--set=" + faults({"rank=1, step=4, kind='nan', site='activation'",
                         "rank=3, step=15, kind='random', lifetime='permanent', count=3",
                         "rank=4, step=30, site='reduced', kind='set', value=1",
                         "rank=0, step=27, scope='software', bit=20"})};
  const auto saving = [&](const char* name) {
    std::vector<std::string> all = words;
    all.push_back("--save-weights=" + scratch_.path(name));
    return all;
  };
  const Outcome spread = run_tiny_program(saving("spread"), mpirun(12));
  const nlohmann::json result = portable_part(spread);
  EXPECT_EQ(result, portable_part(run_tiny_program(saving("alone"))));
  EXPECT_TRUE(scratch_.read("spread") == scratch_.read("alone"));
  std::vector<std::string> checks;
  for (const nlohmann::json& alarm : result.at("alarms")) checks.push_back(alarm.at("check"));
  EXPECT_THAT(checks, testing::ElementsAre("nonfinite", "replay", "fingerprint"));
  EXPECT_EQ(nlohmann::json::parse(spread.out).at("processes").size(), 12);
}

TEST_F(Mpi, ACampaignHasTheDigestOfOneProcess) {
  std::vector<std::string> words{"campaign", "/dev/null", "--json"};
  for (const std::string& change : tiny_model()) words.push_back("--set=" + change);
  words.emplace_back("--set=campaign={trials=10, horizon=4, clean_steps=30, cost_steps=0}");
  words.emplace_back("--set=checks={norm={}, fingerprint={every=2}}");
  const nlohmann::json alone = nlohmann::json::parse(run_program(words).out);
  words.push_back("--out=" + scratch_.path("r.h5"));
  const Outcome spread = run_program(words, mpirun(3));
  ASSERT_EQ(spread.status, 0) << spread.err;
  EXPECT_EQ(nlohmann::json::parse(spread.out).at("digest"), alone.at("digest"));
  std::set<std::string> devices;
  CampaignFile(scratch_.path("r.h5")).for_each(kTrials, [&](CampaignRecord&& trial) {
    devices.insert(trial.device);
  });
  EXPECT_EQ(devices.size(), 3);
}

TEST_F(Mpi, EndsWithTheStatusOfTheRun) {
  const Outcome miscounted = run_tiny_program({}, mpirun(4));
  EXPECT_EQ(miscounted.status, 2);
  EXPECT_THAT(miscounted.err, HasSubstr("4 processes were started, but the cluster needs 5"));
  EXPECT_EQ(run_tiny_program({"--out", scratch_.write("r.h5", "precious")}, mpirun(5)).status, 2);
  EXPECT_EQ(run_tiny_program({"--set=expect.damage=fatal"}, mpirun(5)).status, 1);
}

TEST_F(Mpi, AStuckProcessIsNamedByTheRankThatItHolds) {
  victim_ = 4;
  const Outcome outcome = run_and_signal("STOP", faults({"rank=1, step=3, kind='nan'"}));
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("no answer from rank 1 (process 4, node 4, host "));
}

TEST_F(Mpi, AKilledProcessEndsTheJob) {
  const Outcome outcome = run_and_signal("KILL");
  EXPECT_THAT(outcome.status, testing::AnyOf(3, 128 + 9));
  EXPECT_THAT(outcome.err + outcome.out, HasSubstr("rank 2"));
}

}  // namespace
}  // namespace ringfault::test
