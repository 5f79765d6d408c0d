#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/link/model/histogram.hpp"
#include "ringfault/link/model/wire.hpp"

namespace ringfault::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr Arguments::Help kFecHelp{
    "link fec", "",
    "Works out how many codewords and frames a link loses in spite of its forward error\n"
    "correction (FEC), which is RS(544,514). Give either the link's bit error ratio (BER) or a\n"
    "port's measured FEC histogram.",
    "  ringfault link fec --ber 1e-8 --speed 400G\n"
    "  ringfault link fec --ber 1e-8 --burst-length 200\n"
    "  ringfault link fec --ber 1e-3 --monte-carlo 100000\n"
    "  ringfault link fec --histogram portstat.txt --port Ethernet24\n"};

// Codewords that the real decoder gets through in about an hour.
constexpr double kMostDecoded = 2e7;

double speed_flag(const Arguments& arguments) {
  const std::string text = arguments.text("speed").value_or("400G");
  const double bits = 8 * parse_rate(text).value_or(0);
  if (bits >= 50e9 && bits <= 1600e9) return bits;
  arguments.fail(fmt::format("--speed must be from 50G to 1600G, with its unit, not '{}'", text));
}

std::shared_ptr<const link::ErrorModel> model_of(const Arguments& arguments, link::Line line,
                                                 std::vector<std::string>& notes) {
  if (arguments.has("ber") == arguments.has("histogram"))
    arguments.fail("give either --ber or --histogram");
  if (const auto path = arguments.text("histogram")) {
    if (arguments.has("burst-length")) arguments.fail("--burst-length needs --ber");
    return link::errors_like(link::read_histogram(*path, arguments.text("port").value_or("")), line,
                             notes);
  }
  if (arguments.has("port")) arguments.fail("--port needs --histogram");
  const auto length = arguments.number("burst-length", {1, 1e6});
  const double most = length ? link::largest_burst_ber(*length) : link::kLargestBer;
  const double ber = arguments.number("ber", {0, most}).value_or(0);
  return length ? link::burst_errors(ber, *length, line) : link::independent_errors(ber, line);
}

Json monte_carlo(const Arguments& arguments, const link::ErrorModel& model, link::Line line) {
  const auto codewords = arguments.number("monte-carlo", {1, 1e14});
  if (!codewords) return nullptr;
  const double struck = *codewords * (1 - model.profile(1).histogram[0]);
  if (struck > kMostDecoded) {
    arguments.fail(
        fmt::format("--monte-carlo would decode {:.2g} codewords, which takes over an hour; ask "
                    "for at most {:.2g}",
                    struck, *codewords * kMostDecoded / struck));
  }
  RandomSequence random(RandomStream(1, Purpose::link_errors), 0, 0);
  const link::PortCounters counts = link::decode_blocks(
      model, std::llround(std::ceil(*codewords / line.interleave)), line, random);
  const Interval interval = wilson_interval(counts.uncorrectable_codewords, counts.codewords());
  return {{"codewords", std::llround(counts.codewords())},
          {"lost", std::llround(counts.uncorrectable_codewords)},
          {"codeword_loss_ratio", counts.uncorrectable_codewords / counts.codewords()},
          {"interval", {interval.low, interval.high}}};
}

void print_fec(const Json& json) {
  const auto number = [&](const char* key) { return json.at(key).get<double>(); };
  fmt::print("link       {:g}G with RS(544,514), {} in a block; computed for\n           {}\n",
             number("bits_per_second") / 1e9, counted(json.at("interleave"), "codeword"),
             printable(json.at("model").get<std::string>()));
  fmt::print("bits       {:.6g} wrong a second\n", number("bit_errors_per_second"));
  fmt::print("codewords  loss ratio {:.5e}, which is {:.4g} a second\n",
             number("codeword_loss_ratio"), number("lost_codewords_per_second"));
  fmt::print("frames     loss ratio {:.4g}, at 4,096 bytes of payload\n",
             number("frame_loss_ratio"));
  if (number("losses_per_second") > 0) {
    fmt::print("losses     one every {} on average\n",
               format_duration(Duration(1 / number("losses_per_second"))));
  }
  const Json& trial = json.at("monte_carlo");
  if (trial.is_null()) return;
  fmt::print("simulated  the real decoder lost {} of {}: {:.3g}, 95% interval {:.3g} to {:.3g}\n",
             with_commas(trial.at("lost")), counted(trial.at("codewords"), "codeword"),
             trial.at("codeword_loss_ratio").get<double>(), trial.at("interval")[0].get<double>(),
             trial.at("interval")[1].get<double>());
}

}  // namespace

ExitStatus link_fec_command(const std::vector<std::string>& words) {
  Arguments arguments(kFecHelp);
  arguments.add_option("ber", "RATIO", "the link has this bit error ratio before FEC");
  arguments.add_option("burst-length", "BITS", "the errors come in bursts of this mean length");
  arguments.add_option("histogram", "FILE",
                       "take the errors from a port's FEC histogram, in place of --ber");
  arguments.add_option("port", "NAME", "take this port from the file of --histogram");
  arguments.add_option("speed", "RATE",
                       "the link has this speed, from 50G to 1600G (default: 400G)");
  arguments.add_option("interleave", "N",
                       "a block has 1, 2 or 4 codewords (default: as is usual for the speed)");
  arguments.add_option("monte-carlo", "N", "also put N codewords through the real decoder");
  if (!arguments.parse(words)) return ExitStatus::ran;
  arguments.refuse_operands();
  const double speed = speed_flag(arguments);
  const double interleave =
      arguments.number("interleave", {1, 4}).value_or(link::Line::usual_interleave(speed));
  if (interleave != 1 && interleave != 2 && interleave != 4)
    arguments.fail("--interleave must be 1, 2 or 4");
  const link::Line line{.interleave = static_cast<int>(interleave)};
  std::vector<std::string> notes;
  const auto model = model_of(arguments, line, notes);
  const link::ErrorProfile profile = model->profile(1);
  const double codewords = speed / 8 / link::kCodewordBytes;
  const Json json{
      {"model", model->description()},
      {"bits_per_second", speed},
      {"interleave", line.interleave},
      {"pre_fec_ber", profile.pre_fec_ber},
      {"bit_errors_per_second", profile.pre_fec_ber * speed},
      {"line_bit_errors_per_second", profile.pre_fec_ber * codewords * link::kCodewordBits},
      {"codewords_per_second", codewords},
      {"codeword_loss_ratio", profile.codeword_loss},
      {"lost_codewords_per_second", profile.codeword_loss * codewords},
      {"losses_per_second", profile.losses_per_byte(line) * speed / 8},
      {"frame_loss_ratio", profile.frame_loss(line)},
      {"histogram", profile.histogram},
      {"monte_carlo", monte_carlo(arguments, *model, line)},
      {"notes", notes}};
  print_notes(notes);
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json));
  } else {
    print_fec(json);
  }
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
