#include "fuzz/parsers.hpp"

#include <array>
#include <deque>

#include "ringfault/campaign/campaign_config.hpp"
#include "ringfault/cluster/dcgm.hpp"
#include "ringfault/core/prometheus.hpp"
#include "ringfault/core/words.hpp"
#include "ringfault/inject/nccl/rank_faults.hpp"
#include "ringfault/link/doctor/doctor.hpp"
#include "ringfault/link/model/histogram.hpp"
#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/link/readers/guard_record.hpp"
#include "ringfault/net/launcher.hpp"
#include "ringfault/results/text_heaps.hpp"
#include "ringfault/run/resume/run_state.hpp"
#include "ringfault/sim/calibration_json.hpp"
#include "ringfault/sim/sim_config.hpp"
#include "ringfault/train/data/corpus.hpp"
#include "ringfault/train/state/weights_file.hpp"

namespace ringfault::test {
namespace {

using Text = const std::string&;

template <class Plan>
void read_scenario(Text path, Text /*bytes*/) {
  Document document = Document::load(path);
  Plan::read(document);
}

void read_nccl_faults(Text path, Text /*bytes*/) {
  Document document = Document::load(path);
  nccl::RankFaults faults(document, 0, std::nullopt);
  std::vector<std::byte> message(1000);
  for (int second = 0; second < 3; ++second)
    faults.inject(message, Duration(second), [](const auto&, const auto&, const auto&) {});
}

void read_words(Text /*path*/, Text bytes) {
  const std::string text = without_colours(decode_text(bytes));
  for (const std::string_view word : words_of(text)) {
    parse_count(word);
    parse_size(word);
    parse_duration(word);
    parse_rate(word);
    cluster::gpu_uuid_in(printable(word));
  }
  first_host_in(text);
}

void read_tokens(Text path, Text /*bytes*/) {
  Document document = Document::parse("path = '" + path + "'");
  std::vector<std::string> notes;
  const Corpus corpus(document.root(), 1, notes);
  corpus.opening();
  corpus.fingerprint();
}

void read_weights(Text path, Text /*bytes*/) {
  const File file = File::open(path);
  for (const safetensors::Entry& entry : safetensors::read_header(file).entries) {
    std::array<float, 1> value{};
    if (is_float(entry) && std::ranges::count(entry.dimensions, 0) == 0)
      read_floats(file, entry, 0, value);
  }
  const WeightsFile weights(path);
}

void read_llama_config_text(Text path, Text /*bytes*/) {
  StoredShape shape{.family = Family::llama, .layers = 2, .width = 8};
  read_model_config(read_text_file(path, 1 << 20), path, shape);
}

void calibrate(Text path, Text /*bytes*/) {
  const std::array logs{sim::NcclTestsLog::read(path)};
  sim::to_json(sim::Calibration(logs), logs);
}

void read_trial(Text /*path*/, Text bytes) {
  try {
    decoded(bytes);
  } catch (const RunError& error) {
    throw InputError(error.what());
  }
}

void read_json_lines(Text path, Text /*bytes*/) {
  cluster::JsonLines::read(path, [](const cluster::Json& line) { cluster::one_line(line); });
}

// It tells the format by the content.
void read_evidence(Text path, Text /*bytes*/) {
  const readers::Evidence found = readers::read({path});
  if (!found.unread.empty()) throw InputError(found.unread.front().cause);
}

// The guard writes a file for each rank, and the reader joins them. So each title starts a file
// here. The doctor then indexes by the ranks and steps that those files name.
void read_step_times(Text /*path*/, Text bytes) {
  constexpr std::size_t kMostFiles = 16;
  std::deque<File> files;
  std::vector<std::filesystem::path> paths;
  for (std::string_view rest = bytes; !rest.empty() && files.size() < kMostFiles;) {
    const std::string_view own = rest.substr(0, rest.find(readers::kGuardRecordTitle, 1));
    files.push_back(File::anonymous());
    files.back().write(0, std::as_bytes(std::span(own)));
    paths.emplace_back(files.back().path_in_this_process());
    rest.remove_prefix(own.size());
  }
  const readers::Evidence found = readers::read(paths);
  doctor::diagnose(found, doctor::Settings::defaults());
  if (!found.unread.empty()) throw InputError(found.unread.front().cause);
}

// The file is read again as a log, so that its own patterns and names meet some text.
void read_own_names(Text path, Text /*bytes*/) {
  readers::read({path}, {.names = readers::OwnNames::load(path)});
}

constexpr std::array kParsers{
    Parser{"run", read_scenario<RunConfig>},
    Parser{"campaign", read_scenario<CampaignConfig>},
    Parser{"sim", read_scenario<sim::SimConfig>},
    Parser{"nccl-faults", read_nccl_faults},
    Parser{"words", read_words},
    Parser{"tokens", read_tokens},
    Parser{"weights", read_weights},
    Parser{"llama-config", read_llama_config_text},
    Parser{"shard-index", [](Text path, Text) { shards_in(path); }},
    Parser{"run-state", [](Text path, Text bytes) { RunState::decode(bytes, path); }},
    Parser{"trial", read_trial},
    Parser{"text-heaps", [](Text path, Text) { refuse_damaged_text_heaps(File::open(path)); }},
    Parser{"histogram", [](Text path, Text) { link::TailFit::of(link::read_histogram(path, "")); }},
    Parser{"nccl-tests", [](Text path, Text) { sim::NcclTestsLog::read(path).usable_tables(); }},
    Parser{"calibration", calibrate},
    Parser{"prometheus", [](Text path, Text bytes) { prometheus::parse(bytes, path); }},
    Parser{"dcgm", [](Text path, Text) { cluster::DcgmMetrics().add(path, Duration(1)); }},
    Parser{"json-lines", read_json_lines},
    Parser{"link-doctor", read_evidence},
    Parser{"step-times", read_step_times},
    Parser{"own-names", read_own_names},
    Parser{"time", [](Text, Text bytes) { readers::parse_time(bytes, "+02:00"); }},
};

}  // namespace

bool Parser::accepts(std::string_view bytes) const {
  const File file = File::anonymous();
  file.write(0, std::as_bytes(std::span(bytes)));
  try {
    read(file.path_in_this_process(), std::string(bytes));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::span<const Parser> parsers() {
  return kParsers;
}

}  // namespace ringfault::test
