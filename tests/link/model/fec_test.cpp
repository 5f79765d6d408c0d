#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "ringfault/core/statistics.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/model/fec_block.hpp"
#include "ringfault/link/model/frame.hpp"
#include "ringfault/link/model/histogram.hpp"
#include "ringfault/link/model/wire.hpp"
#include "support/program.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

// The binomial's tail for RS(544,514), worked out with arbitrary precision.
TEST(Fec, IndependentErrorsLoseWhatTheBinomialSays) {
  for (const auto& [ber, loss] : {std::pair{"1e-8", 2.25018e-82},
                                  {"1e-6", 2.23898e-50},
                                  {"1e-5", 2.13967e-34},
                                  {"1e-4", 1.35981e-18},
                                  {"2.4e-4", 8.15157e-13},
                                  {"5e-4", 2.79258e-8},
                                  {"1e-3", 1.53026e-4},
                                  {"0.5", 1.0}}) {
    const nlohmann::json result = json_of({"link", "fec", "--ber", ber});
    EXPECT_NEAR(result.at("codeword_loss_ratio").get<double>() / loss, 1, 1e-5) << ber;
    EXPECT_NEAR(result.at("lost_codewords_per_second").get<double>() / loss, 78.125e6, 1e3);
  }
  EXPECT_NEAR(json_of({"link", "fec", "--ber=1e-8", "--speed=400G"}).at("bit_errors_per_second"),
              4000, 1e-6);
  EXPECT_EQ(json_of({"link", "fec", "--ber=0", "--speed=800Gbps"}).at("codewords_per_second"),
            156.25e6);
}

TEST(Fec, ALongBurstIsOneLoss) {
  // Half of a burst's bits are wrong.
  const double bursts = 425e9 * 1e-8 / 0.5 / 1e5;
  EXPECT_NEAR(json_of({"link", "fec", "--ber=1e-8", "--burst-length=1e5"}).at("losses_per_second"),
              bursts, 0.02 * bursts);
}

TEST(Fec, RefusesFlagsThatMakeNoSense) {
  for (const char* flags :
       {"--ber=0.6", "--ber=-1e-8", "--ber=nan", "--ber=1e-8 --speed=400", "--speed=400G",
        "--ber=1e-3 --monte-carlo=1e12", "--ber=1e-8 --interleave=3"}) {
    std::vector<std::string> words{"link", "fec"};
    for (const std::string_view flag : split(flags, ' ')) words.emplace_back(flag);
    EXPECT_EQ(run_program(words).status, 2) << flags;
  }
}

TEST(Fec, TheRealDecoderAgreesWithEachModel) {
  std::vector<std::string> notes;
  const link::Histogram steep{"", {1e6, 4e4, 3e4, 2e4, 1.4e4, 1e4}};
  for (const int interleave : {1, 2, 4}) {
    const link::Line line{.interleave = interleave};
    for (const auto& [model, codewords] : {std::pair{link::independent_errors(2.2e-3, line), 500},
                                           {link::burst_errors(1e-3, 250, line), 8000},
                                           {link::errors_like(steep, line, notes), 4000}}) {
      RandomSequence random(RandomStream(1, Purpose::sampling), interleave, 0);
      const link::PortCounters counts =
          link::decode_blocks(*model, codewords / interleave, line, random);
      const link::ErrorProfile profile = model->profile(1);
      const auto expect_share = [&, all = codewords](double count, double share) {
        // A burst can take several codewords, so they vary more than a binomial.
        EXPECT_NEAR(count, all * share, 1 + 5 * std::sqrt(all * share)) << interleave;
      };
      EXPECT_EQ(counts.codewords(), codewords);
      expect_share(counts.uncorrectable_codewords, profile.codeword_loss);
      expect_share(counts.corrected_codewords(), 1 - profile.histogram[0] - profile.codeword_loss);
      expect_share(counts.histogram[3], profile.histogram[3]);
      EXPECT_GT(counts.corrected_codewords(), 50);
    }
  }
}

TEST(Fec, Restores15SymbolsAndFlags16AndInterleavingSpreadsABurst) {
  const auto survives = [](int symbols, int interleave) {
    const link::Line line{.interleave = interleave};
    const std::vector sent(line.block_bytes(), std::byte{0x5A});
    std::vector<std::byte> bytes = sent;
    std::vector<int> wrong(10 * symbols);
    std::iota(wrong.begin(), wrong.end(), 1000);
    link::PortCounters counters;
    const bool whole = link::pass_through_fec(bytes, wrong, line, counters);
    EXPECT_EQ(bytes, sent);
    EXPECT_EQ(counters.corrected_bits == 10 * symbols, whole);
    return whole;
  };
  EXPECT_TRUE(survives(15, 1));
  EXPECT_FALSE(survives(16, 1));
  EXPECT_TRUE(survives(30, 2));
  EXPECT_FALSE(survives(31, 2));
}

// The expected bytes are those that Scapy's RoCE layer makes, with zlib's CRC after them.
TEST(Frame, IsWhatScapyBuildsAndFailsOnAnyWrongBit) {
  std::vector<std::byte> frame = link::make_frame(std::as_bytes(std::span("gradient", 8)), 0, {});
  std::string hex_bytes;
  for (const std::byte byte : frame) hex_bytes += fmt::format("{:02x}", std::to_integer<int>(byte));
  EXPECT_EQ(hex_bytes,
            "020000000002020000000001080045020034000040004011b6b3c0000201c0000202c00012b70020000004"
            "00ffff00000001800000006772616469656e74a8e2a3679f52621f");
  EXPECT_TRUE(link::passes_crcs(frame));
  for (std::size_t bit = 0; bit < 8 * frame.size(); ++bit) {
    frame[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_FALSE(link::passes_crcs(frame));
    frame[bit / 8] ^= std::byte{1} << bit % 8;
  }
}

TEST(Histogram, ReadsAsToolsAndSpreadsheetsWriteIt) {
  const Scratch scratch;
  for (const char* text :
       {"0,5000000\n1,57484\n2,502\n", "\uFEFFBin;Count\r\n\r\n0;5000000\r\n1;57484\r\n2;502\r\n",
        "Port 7\nbin,count,\n0,\"5,000,000\",\n1,57,484\n2,502",
        "Count,Bin\n5000000,0\n57484,1\n502,2\n",
        "port;bin;count;note\na;0;5000000;ok\na;1;57,484;ok\na;2;502;ok\n",
        "BIN0  5000000\nbin1\t57,484\nBIN2 5.02E+02\n",
        "\x1B[32m Bin 0  [0]  5000000\x1B[0m\n Bin 1 : [1] 57484\n Bin 2 [2] 502\n",
        "IFACE BIN0 BIN1 BIN2\n----- ---- ---- ----\nEthernet8 5,000,000 57,484 502\n",
        R"({"h": {"Bin 2": {"values": ["[2]", "502"]}, "Bin 0": {"values": ["[0]", "5000000"]},
                  "Bin 1": {"values": ["[1]", "57484"]}}})"}) {
    EXPECT_EQ(link::read_histogram(scratch.write("h", text), "").bins,
              (link::Histogram{"", {5e6, 57484, 502}}.bins))
        << text;
  }
  for (const auto& [text, cause] : {std::pair{"0 9\n1 57.484\n", "h:2: expected one count"},
                                    {"0 9\n1 2\n0 9\n", "h:3: bin 0 is there twice"},
                                    {"count,bin\n9,0\n,1\n", "h:3: has 1 column"},
                                    {"1 5\n2 1\n", "from 0 on"},
                                    {"bin,count\nO,9\n1,2\n2,1\n", "h:2: 'O' is no bin"},
                                    {"bin,count\n0,9\n,7000\n2,1\n", "h:3: '7000' is no bin"},
                                    {"Bin 0 [0] 9\nBin l [1] 4\nBin 2 [2] 1", "h:2: 'l' is no bin"},
                                    {"bin,count\n0,0\n1,2\n", "h:2: bin 0 is empty"},
                                    {"0,9\n1,2\n16+,5\n", "h:3: '16+' is no bin"},
                                    {"Bin 0 [0] 9\nBin 1 [1:2] 4", "covers [1:2]"},
                                    {"{\"Bin 0\": ", "not whole JSON"},
                                    {"IFACE BIN0 BIN1\nA 9 1\nB 9 2\n", "it has A and B"}}) {
    const std::string path = scratch.write("h", text);
    EXPECT_THAT(refusal_of([&] { link::read_histogram(path, ""); }), HasSubstr(cause));
  }
}

TEST(Histogram, ExtrapolatesAGeometricTailExactly) {
  std::vector<std::string> notes;
  const link::Histogram tenfold{"", {1e12 - 1.11e8, 1e8, 1e7, 1e6}};
  // Bin k has the share 10^-(k + 3), and bins 16 to 20 are summed.
  EXPECT_NEAR(link::errors_like(tenfold, {}, notes)->profile(1).codeword_loss, 1.1111e-19, 1e-24);
  EXPECT_THAT(notes.at(0), HasSubstr("bin 4, which is empty"));
  EXPECT_THROW(link::errors_like({"", {100, 1, 2, 3}}, {}, notes), InputError);
}

TEST(Histogram, ARealPortsGivesItsOwnBer) {
  const std::string path = shared_file("samples/mlxlink/json-400g-fec-histogram.txt");
  if (path.empty()) GTEST_SKIP() << "../shared/samples is not there";
  // mlxlink reports 5E-10, and 4,876.6 minutes of counting at 400G.
  EXPECT_NEAR(json_of({"link", "fec", "--histogram", path}).at("pre_fec_ber"), 5e-10, 0.5e-10);
  EXPECT_NEAR(link::read_histogram(path, "").codewords() / (4876.6 * 60), 78.125e6, 1e4);
  EXPECT_EQ(
      link::read_histogram(shared_file("samples/sonic/fec-histogram-all-ports.txt"), "Ethernet24")
          .bins[2],
      502);
}

}  // namespace
}  // namespace ringfault::test
