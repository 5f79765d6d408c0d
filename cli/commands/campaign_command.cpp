#include <fmt/core.h>

#include "ringfault/campaign/summary.hpp"
#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"
#include "ringfault/cli/interrupt.hpp"
#include "ringfault/cli/print/campaign_report.hpp"
#include "ringfault/cli/print/progress.hpp"
#include "ringfault/cli/stored_scenario.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/words.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kCampaignHelp{
    "campaign", "SCENARIO ",
    "Runs many trials. Each trial injects one random fault into a training run, and follows the\n"
    "run for some steps. The result says which faults each check catches, how soon it catches\n"
    "them, how many false alarms it raises, and how much time it costs.\n"
    "\n"
    "A SCENARIO is a TOML file with a [campaign] table, or a name that 'ringfault scenarios'\n"
    "lists. Give --out to keep the results for 'thresholds', 'plan', 'replay' and 'report'.",
    "  ringfault campaign quick --out quick.h5\n"
    "  ringfault campaign field --out field.h5\n"
    "  ringfault campaign standard --out standard.h5 --resume\n"
    "  ringfault campaign s.toml --shard 3/16 --out part3.h5\n"
    "  ringfault campaign --merge part*.h5 --out all.h5\n"};

Shard shard_of(const Arguments& arguments) {
  const std::string text = arguments.text("shard").value_or("0/1");
  const std::vector<std::string_view> parts = split(text, '/');
  const double index = parse_count(parts.front()).value_or(-1);
  const double count = parts.size() == 2 ? parse_count(parts.back()).value_or(0) : 0;
  if (index < 0 || index >= count || count > 1e6)
    arguments.fail("--shard must be i/n, with i from 0 to n - 1, not '" + text + "'");
  return {static_cast<std::int64_t>(index), static_cast<std::int64_t>(count)};
}

void print_summary(const Arguments& arguments, const nlohmann::ordered_json& summary) {
  print_notes(summary.at("notes"));
  if (arguments.has("json")) return fmt::print("{}\n", dumped(summary));
  print_campaign(summary);
}

void conclude(const Arguments& arguments, const CampaignConfig& config, const CampaignFacts& facts,
              const Journal& journal) {
  const nlohmann::ordered_json summary = summarize(config, facts, journal);
  if (const auto path = arguments.text("out")) {
    Hdf5Writer file(*path, arguments.overwrite());
    write_results(file, config, facts, journal, summary);
  }
  print_summary(arguments, summary);
}

void merge(const Arguments& arguments) {
  if (arguments.operands().empty()) arguments.fail("--merge needs the shards' files");
  for (const char* flag : {"set", "shard", "resume"}) {
    if (arguments.has(flag)) arguments.fail(fmt::format("--{} cannot go with --merge", flag));
  }
  Journal journal(std::nullopt, "");
  const CampaignFacts facts = merge_shards(arguments.operands(), journal);
  Document scenario = stored_scenario(CampaignFile(arguments.operands().front()).scenario(),
                                      arguments.operands().front());
  conclude(arguments, CampaignConfig::read(scenario), facts, journal);
}

// Beside the results, until those are whole.
std::optional<std::filesystem::path> journal_path(const Arguments& arguments,
                                                  const std::string& identity) {
  const auto out = arguments.text("out");
  if (!out) return std::nullopt;
  // Now is the time to find that the results cannot be written.
  const OutputFile trial_run(*out, arguments.overwrite());
  std::filesystem::path path = *out + ".journal";
  if (!std::filesystem::exists(path)) return path;
  try {
    if (arguments.has("resume")) {
      const Journal fits(path, identity);
      return path;
    }
  } catch (const InputError&) {
    if (!arguments.has("force")) throw;
  }
  if (!arguments.has("force")) {
    throw InputError(
        path.string() +
        ": holds an unfinished campaign; pass --resume to go on, or --force to start again");
  }
  std::filesystem::remove(path);
  return path;
}

// A script that resumes whatever it finds may find the campaign finished.
bool print_if_finished(const Arguments& arguments, const CampaignConfig& config, Shard shard) {
  const std::string out = arguments.text("out").value_or("");
  if (!arguments.has("resume") || arguments.has("force") || !std::filesystem::exists(out))
    return false;
  const CampaignFile file(out);
  const auto summary = parse_json<nlohmann::ordered_json>(file.summary());
  const auto resolve = [](Document& stored) {
    return CampaignConfig::read(stored).run.resolved_scenario;
  };
  if (!resolves_to(file.scenario(), out, config.run.resolved_scenario, resolve) ||
      summary.at("shard") != nlohmann::ordered_json{shard.index, shard.count}) {
    throw InputError(
        out + ": holds the results of another scenario or shard; pass --force to overwrite it");
  }
  print_summary(arguments, summary);
  return true;
}

void run_trials(const Arguments& arguments) {
  if (arguments.has("resume") && !arguments.has("out"))
    arguments.fail("--resume needs the --out of the campaign to go on with");
  const Shard shard = shard_of(arguments);
  if (shard.count > 1 && !arguments.has("out"))
    arguments.fail("--shard needs --out, or the shard would leave no file to merge");
  Document scenario = arguments.scenario();
  const CampaignConfig config = CampaignConfig::read(scenario);
  keep_freed_memory();
  TrialWorkers workers(config.run.training, arguments.threads());
  const bool finished = workers.leads() && print_if_finished(arguments, config, shard);
  if (workers.gather(finished ? "finished" : "").front() == "finished") return workers.finish();
  if (!workers.leads()) {
    run_campaign(config, shard, workers, nullptr, {});
    return workers.finish();
  }
  // A check that cannot run must not leave a journal behind.
  {
    FaultFreeRun trial_run(config.run, workers.local_workers().front().machine());
    const ComparedMonitors compared(config.compared, trial_run.trainer(),
                                    ComparedMonitors::Which::all);
  }
  const std::string identity = fmt::format(
      "{} {}/{} {}\n{}", RINGFAULT_VERSION, shard.index, shard.count,
      hex(config.run.training.dataset.corpus().fingerprint()), config.run.resolved_scenario);
  const auto path = journal_path(arguments, identity);
  Journal journal(path, identity);
  const InterruptWatch interrupts;
  Progress progress;
  const auto advance = [&](const char* task, std::int64_t done, std::int64_t total) {
    progress.advance(task, done, total);
  };
  const CampaignFacts facts =
      run_campaign(config, shard, workers, &journal, {InterruptWatch::check, advance});
  progress.clear();
  conclude(arguments, config, facts, journal);
  if (path) std::filesystem::remove(*path);
  workers.finish();
}

}  // namespace

ExitStatus campaign_command(const std::vector<std::string>& words) {
  Arguments arguments(kCampaignHelp);
  arguments.add_scenario_flags();
  arguments.add_switch("resume", "continue an interrupted campaign that had the same --out");
  arguments.add_option("shard", "I/N",
                       "split the trials into N shards, and run only shard I, counted from 0");
  arguments.add_switch("merge",
                       "merge the shards' results files, which you give in place of a scenario");
  if (!arguments.parse(words)) return ExitStatus::ran;
  if (arguments.has("merge")) {
    merge(arguments);
  } else {
    run_trials(arguments);
  }
  return ExitStatus::ran;
}

}  // namespace ringfault::cli
