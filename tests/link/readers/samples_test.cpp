// The values that ../shared/samples/SOURCES.md lists.
#include <cmath>

#include "files.hpp"
#include "support/program.hpp"

namespace ringfault::readers {
namespace {

class Samples : public ::testing::Test {
 protected:
  void SetUp() override {
    if (folder_.empty()) GTEST_SKIP() << "../shared/samples is not there";
  }

  // Without a name, the only one.
  const Port& port(const std::string& file, const std::string& name = "") {
    load(file);
    EXPECT_TRUE(!name.empty() || evidence_.ports.size() == 1) << file;
    return evidence_.ports.at(name.empty() ? 0 : index_of_port(name));
  }
  const Port& also(const std::string& name) { return evidence_.ports.at(index_of_port(name)); }

  void load(const std::string& file) {
    evidence_ = read({folder_ + "/" + file + ".txt"});
    EXPECT_TRUE(evidence_.unread.empty()) << evidence_.unread.front().cause;
    EXPECT_THAT(evidence_.notes, ElementsAre()) << file;
    EXPECT_EQ(evidence_.read.at(0).formats.size(), 1U) << file;
  }

  const StepRecord& step(std::int64_t number, int run = 0) {
    const std::vector<StepRecord>& steps = evidence_.runs.at(run).steps;
    return steps.at(std::ranges::find(steps, number, &StepRecord::step) - steps.begin());
  }
  std::size_t steps() { return evidence_.runs.at(0).steps.size(); }

  static std::optional<double> rx(const Port& port, int channel) {
    return port.module.lanes.at(channel - 1).rx_power_dbm.last();
  }
  static std::optional<double> bin(const Port& port, int place) {
    return port.histogram.at(place).codewords.total;
  }

  std::string folder_ = test::shared_file("samples");
  Evidence evidence_;

 private:
  std::size_t index_of_port(const std::string& name) {
    return std::ranges::find(evidence_.ports, name, &Port::name) - evidence_.ports.begin();
  }
};

TEST_F(Samples, EthtoolStatistics) {
  const Port* one = &port("ethtool-S/mlx5-cx4-full");
  EXPECT_EQ((*one)[Counter::rx_packets].total, 845715962);
  EXPECT_EQ((*one)[Counter::crc_errors].total, 0);
  EXPECT_EQ((*one)[Counter::corrected_bits].total, 0);
  EXPECT_TRUE(one->lanes.empty());
  one = &port("ethtool-S/mlx5-bad-lane3");
  EXPECT_EQ((*one)[Counter::crc_errors].total, 386);
  EXPECT_EQ((*one)[Counter::corrected_bits].total, 17750739);
  EXPECT_EQ(one->lanes.at(3).corrected_bits.total, 17722623);
  EXPECT_EQ(one->lanes.at(0).corrected_bits.total, 28116);
  one = &port("ethtool-S/mlx5-congested-not-optical");
  EXPECT_EQ((*one)[Counter::rx_discards].total, 58591428329);
  EXPECT_EQ((*one)[Counter::tx_pause].total, 5745055);
  EXPECT_FALSE((*one)[Counter::crc_errors].known());
}

TEST_F(Samples, EthtoolModules) {
  const Port* one = &port("ethtool-m/osfp-800g-2xdr4");
  EXPECT_EQ(rx(*one, 1), 2.36);
  EXPECT_EQ(rx(*one, 7), 1.60);
  EXPECT_EQ(one->module.temperature_c.last(), 53.96);
  EXPECT_EQ(one->module.rx_power_limits.low_alarm, -6);
  EXPECT_EQ(one->module.medium, Medium::optical);
  one = &port("ethtool-m/qsfpdd-16-channels-elided");
  EXPECT_EQ(one->module.lanes.size(), 16U);
  EXPECT_THAT((std::array{rx(*one, 1), rx(*one, 7), rx(*one, 16)}), ElementsAre(0.55, 0.49, 0.66));
  EXPECT_FALSE(one->module.rx_power_limits.low_alarm);
  one = &port("ethtool-m/qsfp28-cwdm4-lit");
  EXPECT_THAT((std::array{rx(*one, 1), rx(*one, 2)}), ElementsAre(-0.01, -0.41));
  EXPECT_EQ(one->module.temperature_c.last(), 33.76);
  EXPECT_EQ(one->module.rx_power_limits.low_alarm, -16);
  EXPECT_TRUE(one->module.alarms.empty());
  one = &port("ethtool-m/qsfp28-cwdm4-laser-off-alarms");
  for (int channel = 1; channel <= 4; ++channel) EXPECT_EQ(rx(*one, channel), -40);
  EXPECT_EQ(one->module.temperature_c.last(), 34.5);
  EXPECT_EQ(std::ranges::count(one->module.alarms, "rx power low alarm", &Alarm::name), 4);
  one = &port("ethtool-m/qsfp-plus-one-lane-lit");
  EXPECT_THAT((std::array{rx(*one, 1), rx(*one, 2), rx(*one, 4)}),
              ElementsAre(-1.15, -INFINITY, -INFINITY));
  EXPECT_EQ(one->module.temperature_c.last(), 42.17);
  EXPECT_EQ(one->module.rx_power_limits.low_alarm, -13.51);
}

TEST_F(Samples, EthtoolFec) {
  const Port* one = &port("ethtool-fec/per-lane", "eth0");
  EXPECT_EQ((*one)[Counter::corrected_codewords].total, 256);
  EXPECT_EQ((*one)[Counter::uncorrectable_codewords].total, 145);
  EXPECT_EQ(one->lanes.at(0).corrected_codewords.total, 255);
  EXPECT_EQ(one->lanes.at(1).corrected_codewords.total, 1);
  EXPECT_EQ(one->lanes.at(0).uncorrectable_codewords.total, 128);
  EXPECT_EQ(one->lanes.at(1).uncorrectable_codewords.total, 17);
  one = &port("ethtool-fec/ice-rs-clean", "ens21f0np0");
  EXPECT_EQ(one->fec, "RS");
  EXPECT_EQ((*one)[Counter::corrected_codewords].total, 0);
  EXPECT_EQ((*one)[Counter::uncorrectable_codewords].total, 0);
  one = &port("ethtool-fec/histogram-proposed", "eni8np1");
  EXPECT_EQ((*one)[Counter::corrected_codewords].total, 123);
  EXPECT_EQ((*one)[Counter::uncorrectable_codewords].total, 4);
  EXPECT_THAT((std::array{bin(*one, 0), bin(*one, 2)}), ElementsAre(445, 2));
  EXPECT_EQ(std::pair(one->histogram[2].first, one->histogram[2].last), std::pair(4, 7));
}

TEST_F(Samples, Mlxlink) {
  const Port* one = &port("mlxlink/json-400g-dr4");
  EXPECT_EQ(rx(*one, 1), 3.583);
  EXPECT_EQ(one->module.temperature_c.last(), 61);
  EXPECT_EQ(one->pre_fec_ber.last(), 5e-10);
  EXPECT_EQ(one->post_fec_ber.last(), 0);
  EXPECT_EQ(one->lanes.at(1).corrected_bits.total, 15132549);
  one = &port("mlxlink/json-400g-fec-histogram");
  EXPECT_THAT((std::array{bin(*one, 1), bin(*one, 8), rx(*one, 1)}),
              ElementsAre(65755507, 3, 3.608));
  EXPECT_EQ(one->seconds_since_clear, 4876.6 * 60);
  one = &port("mlxlink/text-hdr-8-ports-grep", "mlx5_3");
  EXPECT_EQ(evidence_.ports.size(), 8U);
  EXPECT_EQ(one->pre_fec_ber.last(), 1e-7);
  EXPECT_EQ(one->lanes.at(0).corrected_bits.total, 32379149);
  EXPECT_EQ(one->lanes.at(1).corrected_bits.total, 224947);
  for (const Port& each : evidence_.ports)
    EXPECT_EQ(each[Counter::uncorrectable_codewords].total, 0);
  one = &port("mlxlink/text-ndr-copper-zero-dom");
  EXPECT_EQ(one->up, true);
  EXPECT_EQ(one->bits_per_second, 400e9);
  EXPECT_EQ(one->module.medium, Medium::copper);
  EXPECT_THAT((std::array{rx(*one, 4), one->module.rx_power_limits.high_alarm}), ElementsAre(0, 0));
  EXPECT_EQ(std::ranges::count(one->module.alarms, "rx los", &Alarm::name), 3);
  one = &port("mlxlink/text-osfp-module-only");
  const Limits& range = one->module.rx_power_limits;
  EXPECT_THAT((std::array{rx(*one, 1), range.low_alarm, range.high_alarm,
                          one->module.temperature_c.last()}),
              ElementsAre(1.886, -10.41, 6, 54));
}

TEST_F(Samples, TwoMlxlinkOutputsOfOnePortGiveRates) {
  const test::Scratch scratch;
  std::filesystem::copy(folder_ + "/mlxlink/json-400g-dr4.txt", scratch.path("mlx5_0-before.json"));
  std::filesystem::copy(folder_ + "/mlxlink/json-400g-fec-histogram.txt",
                        scratch.path("mlx5_0-after.json"));
  const auto [increase, seconds] =
      gain_of(read({scratch.path()}).ports.at(0).lanes.at(1).corrected_bits);
  EXPECT_EQ(increase, 28835305 - 15132549);
  EXPECT_NEAR(seconds, 2158.5 * 60, 1e-6);
}

TEST_F(Samples, Sonic) {
  EXPECT_EQ(port("sonic/fec-stats-pre-ber-max", "Ethernet48")[Counter::corrected_codewords].total,
            48315381);
  EXPECT_EQ(also("Ethernet48").pre_fec_ber.last(), 7.24e-10);
  EXPECT_EQ(also("Ethernet0")[Counter::corrected_codewords].total, 56104);
  EXPECT_EQ(port("sonic/fec-stats-uncorrectable", "Ethernet0")[Counter::corrected_codewords].total,
            916);
  EXPECT_EQ(also("Ethernet0")[Counter::uncorrectable_codewords].total, 4);
  EXPECT_EQ(also("Ethernet2")[Counter::uncorrectable_codewords].total, 0);
  const Port* one = &port("sonic/fec-stats-fixture-na-flr", "Ethernet0");
  EXPECT_EQ((*one)[Counter::corrected_codewords].total, 130402);
  EXPECT_EQ((*one)[Counter::uncorrectable_codewords].total, 3);
  EXPECT_EQ(one->predicted_frame_loss_ratio.last(), 7.81e-10);
  EXPECT_TRUE(one->worst_bin.empty() && one->pre_fec_ber.empty());
  EXPECT_EQ(also("Ethernet8").worst_bin.last(), 3);
  one = &port("sonic/fec-histogram-fixture");
  EXPECT_THAT((std::array{bin(*one, 0), bin(*one, 7), bin(*one, 8)}),
              ElementsAre(1000000, 300000, 0));
  one = &port("sonic/fec-histogram-all-ports", "Ethernet24");
  EXPECT_THAT((std::array{bin(*one, 1), bin(*one, 2), bin(also("Ethernet32"), 1)}),
              ElementsAre(57484, 502, 116));
}

TEST_F(Samples, RdmaAndSysfs) {
  EXPECT_EQ(port("rdma/statistic-show-one-line", "mlx5_0")[Counter::out_of_buffer].total, 135);
  EXPECT_EQ(also("mlx5_0")[Counter::packet_seq_err].total, 0);
  EXPECT_EQ(port("rdma/statistic-json-ionic-mlx5", "mlx5_0")[Counter::packet_seq_err].total, 0);
  EXPECT_EQ(evidence_.ports.size(), 12U);
  EXPECT_EQ(also("ionic_7")[Counter::timeouts].total, 0);
  EXPECT_EQ(port("rdma/sysfs-mlx5-roce-hw-counters", "mlx5_0")[Counter::timeouts].total, 131);
  EXPECT_EQ(also("mlx5_0")[Counter::retransmissions].total, 99);
  EXPECT_EQ(also("mlx5_0")[Counter::packet_seq_err].total, 1);
  EXPECT_EQ(port("rdma/sysfs-h100-two-ports", "mlx5_0")[Counter::crc_errors].total, 14);
  EXPECT_EQ(also("mlx5_0")[Counter::link_downs].total, 0);
  EXPECT_EQ(also("mlx5_1")[Counter::link_downs].total, 255);
  EXPECT_TRUE(also("mlx5_1")[Counter::link_downs].saturated);
}

TEST_F(Samples, Exporters) {
  const Port* one = &port("node-exporter/infiniband-e2e", "mlx4_0/1");
  EXPECT_EQ((*one)[Counter::transmit_wait].total, 4294967295);
  EXPECT_TRUE((*one)[Counter::transmit_wait].saturated);
  EXPECT_EQ((*one)[Counter::tx_discards].total, 5);
  EXPECT_EQ(one->bits_per_second, 8 * 5e9);
  EXPECT_EQ(port("node-exporter/ethtool-generic", "eth0")[Counter::rx_missed].total, 401);
  EXPECT_EQ(also("eth0")[Counter::rx_packets].total, 1260062);
  EXPECT_EQ(
      port("node-exporter/showmax-ethtool-exporter-mlx5", "enp179s0f0")[Counter::rx_pause].total,
      202);
}

TEST_F(Samples, Megatron) {
  load("train-megatron/bloom-176b-loss-spike");
  EXPECT_THAT((std::array{step(31219).loss, step(31219).grad_norm, step(31214).grad_norm}),
              ElementsAre(5.098124, 960.351, 0.242));
  EXPECT_EQ(step(31250).steps, 1);
  load("train-megatron/bloom-176b-slowdown-wrapped");
  EXPECT_THAT((std::array{step(42780).seconds, step(42784).seconds, step(42780).loss}),
              ElementsAre(105.16, 111.14, 2.117073));
  load("train-megatron/104b-fp16-divergence");
  EXPECT_THAT((std::array{step(8741).loss, step(8741).grad_norm}),
              ElementsAre(7.267764, 3273877.676));
  load("train-megatron/gpt2-32gpu-skipped-iters");
  EXPECT_THAT((std::array{step(10).loss, step(30).grad_norm, step(200).seconds}),
              ElementsAre(std::nullopt, 67.033, 1617.2 / 1000));
  EXPECT_EQ(step(200).steps, 10);
  load("train-megatron/gpt2-64gpu-every-step");
  EXPECT_EQ(steps(), 62U);
  EXPECT_THAT((std::array{step(1).seconds, step(62).seconds, step(62).grad_norm}),
              ElementsAre(144915.6 / 1000, 125247.8 / 1000, 8.017));
  load("train-megatron/gpt3-aws-rank-prefixed");
  EXPECT_THAT((std::array{step(25).seconds, step(25).grad_norm, step(2, 1).seconds}),
              ElementsAre(0.087, 0, 243438.3 / 1000));
}

TEST_F(Samples, TorchtitanAndNanoGpt) {
  load("train-torchtitan/debug-model-every-step");
  EXPECT_THAT((std::array{step(1).loss, step(1).seconds, step(2).seconds, step(10).grad_norm}),
              ElementsAre(8.1661, std::nullopt, 0.093, 1.4802));
  load("train-torchtitan/multi-rank-colour-codes");
  EXPECT_EQ(evidence_.runs.size() * steps(), 1U);
  EXPECT_THAT((std::array{step(1990).loss, step(1990).grad_norm}),
              ElementsAre(3.4370, std::nullopt));
  load("train-nanogpt/llmc-main-log");
  EXPECT_THAT((std::array{step(0).loss, step(0).grad_norm, step(297).loss, step(297).seconds}),
              ElementsAre(11.0091, 15.37, 5.9231, std::nullopt));
  load("train-nanogpt/modded-nanogpt-8xh100");
  EXPECT_EQ(evidence_.runs.size() * steps(), 297U);
  EXPECT_THAT((std::array{step(1).loss, step(11).seconds, step(12).seconds, step(297).seconds}),
              ElementsAre(16.0051, std::nullopt, (242 - 90) / 1e3, (44169 - 44015) / 1e3));
  load("train-nanogpt/build-nanogpt-style");
  EXPECT_THAT((std::array{step(0).seconds, step(0).grad_norm, step(250).loss}),
              ElementsAre(25213.31 / 1000, 6.74, 0.0052));
}

TEST_F(Samples, HuggingFace) {
  load("train-hf/trainer-state-eval-interleaved");
  EXPECT_EQ(steps(), 4U);
  EXPECT_THAT((std::array{step(401).loss, step(1604).loss, step(401).seconds}),
              ElementsAre(1.1074, 0.2045, std::nullopt));
  load("train-hf/trainer-state-2023-no-grad-norm");
  EXPECT_EQ(steps(), 47U);
  EXPECT_THAT((std::array{step(10).loss, step(470).loss}), ElementsAre(4.2601, 0.0183));
  load("train-hf/trainer-state-gpt2-finetune");
  EXPECT_THAT((std::array{step(100).loss, step(100).grad_norm, step(600).loss}),
              ElementsAre(1.4671, 4.176815509796143, 0.6168));
  load("train-hf/stdout-dicts-nan-grad-norm");
  ASSERT_EQ(steps(), 6U);
  const StepRecord& last = evidence_.runs[0].steps.back();
  EXPECT_TRUE(std::isnan(last.grad_norm.value_or(0)) && !last.step);
  EXPECT_EQ(last.loss, 0.2096);
}

}  // namespace
}  // namespace ringfault::readers
