#include <fmt/core.h>

#include "ringfault/campaign/summary.hpp"
#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/print/campaign_report.hpp"
#include "ringfault/cli/stored_scenario.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kReplayHelp{
    "replay", "RESULTS --trial N ",
    "Runs one trial of a campaign again, and compares it bit for bit with the recorded trial.\n"
    "RESULTS is the file that 'ringfault campaign --out' wrote. The exit status is 1 if any bit\n"
    "differs.",
    "  ringfault replay quick.h5 --trial 17\n"
    "  ringfault replay quick.h5 --trial 17 --set cluster.device=cpu --set data.path=corpus.txt\n"
    "  ringfault replay quick.h5 --trial 17 --scenario > trial.toml\n"};

}  // namespace

ExitStatus replay_command(const std::vector<std::string>& words) {
  Arguments arguments(kReplayHelp);
  arguments.add_option("trial", "N", "run the trial with this number, counted from 0");
  arguments.add_switch("scenario",
                       "print the trial as a scenario for 'ringfault run', and run nothing");
  arguments.add_repeated("set", "KEY=VALUE",
                         "change a key of the campaign's scenario, such as the path of a file that "
                         "has moved; may be repeated");
  if (!arguments.parse(words)) return ExitStatus::ran;
  const auto number = arguments.whole_number("trial", {0, 1e15});
  if (arguments.operands().size() != 1 || !number)
    arguments.fail("expected the results file of a campaign, and --trial with a trial's number");
  const CampaignFile file(arguments.operands().front());
  std::optional<CampaignRecord> recorded;
  file.for_each(kTrials, [&](CampaignRecord&& trial) {
    if (trial.number == *number) recorded = std::move(trial);
  });
  if (!recorded) throw InputError(fmt::format("{}: has no trial {}", file.name(), *number));
  Document scenario = stored_scenario(file.scenario(), file.name());
  for (const std::string& change : arguments.texts("set")) scenario.set(change);
  const CampaignConfig config = CampaignConfig::read(scenario);
  if (arguments.has("scenario")) {
    const std::string text = config.scenario_of(*recorded);
    fmt::print("{}\n", arguments.has("json") ? dumped({{"scenario", text}}) : text);
    return ExitStatus::ran;
  }

  std::vector<std::string> notes;
  Worker worker(config.run.training, 0, 1, notes);
  print_notes(notes);
  const Baseline baseline(config, worker.machine(),
                          {config.step_of(recorded->number) + config.horizon}, [] {});
  CampaignRecord again =
      TrialRunner(config, baseline, worker.machine()).run(recorded->number, [] {});
  again.device = worker.name;
  file.for_each(kBaseline, [&](CampaignRecord&& then) {
    if (then.fingerprint != baseline.record.fingerprint)
      print_notes(
          {"even the fault-free run differs from the record: see whether the data and weights "
           "files are the same"});
  });
  bool same = outcome_fingerprint(again) == outcome_fingerprint(*recorded);
  std::vector<std::string> redefined = checks_redefined_since(file.version(), file.checks());
  // The score of an exact check, such as `replay` without a tolerance, has always been a count.
  for (const CheckSettings& check : config.run.checks) {
    if (check.limit.kind == Limit::Kind::exact) std::erase(redefined, check.name);
  }
  for (const std::string& check : redefined) {
    print_notes(
        {fmt::format("the score of {} has a new definition since ringfault {}, which made "
                     "this record, so only the training is compared",
                     check, file.version())});
  }
  if (!same && file.version() != RINGFAULT_VERSION) {
    if (redefined.empty()) {
      print_notes({fmt::format(
          "the checks of ringfault {} may score otherwise, so only training is compared",
          file.version())});
    }
    same = again.fingerprint == recorded->fingerprint && again.changed == recorded->changed;
  }
  nlohmann::ordered_json json = to_json(config, again);
  json.update({{"same", same}, {"recorded_on", recorded->device}, {"redefined_checks", redefined}});
  if (arguments.has("json")) {
    fmt::print("{}\n", dumped(json));
  } else {
    print_trial(json);
  }
  return same ? ExitStatus::ran : ExitStatus::failed;
}

}  // namespace ringfault::cli
