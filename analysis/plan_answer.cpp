#include <fmt/format.h>

#include <map>

#include "ringfault/analysis/plan_text.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::analysis {
namespace {

using PlanJson = nlohmann::ordered_json;

std::string steps_and_time(const PlanJson& plan, std::int64_t steps) {
  const Duration time(static_cast<double>(steps) * plan.at("step_seconds").get<double>());
  return fmt::format("{} ({})", counted(steps, "step"), format_duration(time));
}

std::string decision_text(const PlanJson& plan) {
  std::map<std::int64_t, std::vector<std::string>> by_interval;
  for (const PlanJson& check : plan.at("checks")) {
    if (check.at("every").is_null()) continue;
    std::string& name = by_interval[check.at("every")].emplace_back(check.at("check"));
    if (check.at("sample") != 1)
      name += fmt::format(" (on {} of the products)", percent(check.at("sample")));
  }
  std::vector<std::string> parts;
  parts.reserve(by_interval.size());
  for (const auto& [every, names] : by_interval)
    parts.push_back(listed(names) +
                    (every == 1 ? " in every step" : " every " + counted(every, "step")));
  return fmt::format("Run {}. Write a checkpoint every {}, and let an alarm undo at most {}.",
                     fmt::join(parts, "; "), steps_and_time(plan, plan.at("checkpoint_every")),
                     steps_and_time(plan, plan.at("max_rollback")));
}

std::string limit_text(const PlanJson& plan, const PlanJson& limit) {
  const bool of_risk = limit.at("of") == "risk";
  const std::string key = of_risk ? "unseen_corruption_chance" : "check_cost";
  const std::string subject = fmt::format("The limit of {} on the {}", percent(limit.at("limit")),
                                          of_risk ? "risk" : "checks' cost");
  if (limit.at("met")) {
    const bool is_sure = plan.at(key + "_interval").at(1) <= limit.at("limit");
    return subject +
           (is_sure ? " is met." : " is met by the estimate, but not by the top of its interval.");
  }
  return fmt::format("{} cannot be met. This plan is the {} that was found, at {}.", subject,
                     of_risk ? "safest" : "cheapest",
                     of_risk ? chance_text(plan.at(key)) : percent(plan.at(key)));
}

std::string omitted_text(const PlanJson& plan) {
  std::vector<std::string> names;
  for (const PlanJson& row : plan.at("left_out")) {
    if (row.at("omitted") && row.at("coverage") > 0) names.push_back(row.at("check"));
  }
  if (names.empty()) return "";
  return fmt::format(
      "The scenario's [checks] replaces the default checks, so this plan lacks {}. For a lower "
      "risk, add what it lacks to [checks], or remove that table.",
      listed(names));
}

std::string near_tie_text(const PlanJson& plan) {
  const PlanJson* safest = nullptr;
  const char* risk = "unseen_corruption_chance";
  for (const PlanJson& row : plan.at("by_sample")) {
    if (row.at("near_tie") && (safest == nullptr || row.at(risk) < safest->at(risk))) safest = &row;
  }
  if (safest == nullptr) return "";
  return fmt::format(
      "A plan that checks {} of the products is almost as good, so a small change of an input can "
      "swap the two. It has a risk of {} and a goodput of {}, against {} and {} here. Choose "
      "between them with --max-risk or --max-cost.",
      percent(safest->at("sample")), chance_text(safest->at(risk)), percent(safest->at("goodput")),
      chance_text(plan.at(risk)), percent(plan.at("goodput")));
}

std::string step_text(const PlanJson& plan) {
  const std::string causes = plan.at("step_slowed_by");
  const double step = plan.at("step_seconds"), clean = plan.at("clean_step_seconds");
  if (causes.empty() || step <= clean) return "";
  const bool is_given = plan.at("step_basis") == "given";
  return fmt::format(
      "A clean step takes {} {:.3g} s. The plan adds {} for {}, and so counts on {:.3g} s.{}",
      is_given ? "the given" : "a simulated", clean, format_duration(Duration(step - clean)),
      causes, step,
      is_given ? " If you measured the time with " + causes + ", that counts twice." : "");
}

std::string cost_text(const PlanJson& plan) {
  return fmt::format(
      "The checks add {} to a clean step. With checkpoints and failures the job loses {} "
      "GPU-hours, for a goodput of {}.",
      with_interval(plan, "check_cost", chance_text),
      with_interval(plan, "gpu_hours_lost", rough_amount), with_interval(plan, "goodput", percent));
}

std::string alarms_text(const PlanJson& plan) {
  const std::string count = "Expect " + false_alarms_text(plan);
  if (plan.at("false_alarms_a_month_interval").at(1) > 0)
    return std::string(trimmed(count + ". " + cleared_alarms_text(plan)));
  std::string text = count + " (0 to 0), since these checks confirm an alarm by design.";
  if (const PlanJson& campaign = plan.at("campaign"); !campaign.is_null()) {
    text += fmt::format(" The campaign tested that for {} on {}, so start with --observe.",
                        counted(campaign.at("clean_steps"), "step"),
                        counted(campaign.at("ranks"), "rank"));
  }
  return text;
}

std::string risk_text(const PlanJson& plan) {
  std::string text = fmt::format(
      "The chance that the job ends with corruption that nobody saw is {}. Expect {} silent "
      "faults. "
      "About {} of them will leave corruption in the final model.",
      with_interval(plan, "unseen_corruption_chance", chance_text),
      rough_amount(plan.at("silent_faults")), rough_amount(plan.at("escapes")));
  if (plan.at("blind_share") > 0)
    text += fmt::format(" These checks can never see {} of such faults.",
                        chance_text(plan.at("blind_share")));
  return text;
}

std::string bad_gpu_text(const PlanJson& plan) {
  const PlanJson& rows = plan.at("bad_gpu");
  if (rows.at(0).at("unseen_steps").is_null()) return "These checks never find a bad GPU.";
  std::vector<std::string> rates, steps, hours;
  for (const PlanJson& row : rows) {
    rates.push_back(with_commas(row.at("errs_once_in")));
    steps.push_back(rough_amount(row.at("unseen_steps")));
    hours.push_back(rough_amount(row.at("gpu_hours_corrupted")));
  }
  return fmt::format(
      "The checks see {} of first errors in the same step. If they can see it at all, a GPU that "
      "errs once in {} steps then goes unseen for a mean of {} steps, which are {} GPU-hours.",
      with_interval(rows.at(0), "seen_at_once", percent), listed(rates, "or"), listed(steps, "or"),
      listed(hours, "or"));
}

std::string link_failures_text(const PlanJson& links) {
  const PlanJson& ranks = links.at("failing_ranks");
  if (links.at("fail_stops") == 0) return "";
  const std::string which =
      ranks.empty()
          ? ""
          : ", on the link " + link_name({{"from", ranks.at(0)}, {"links", ranks.size()}});
  return fmt::format(
      " They also end the job when the retries run out{}. Expect {} such fail-stops, which make "
      "the job {} longer and are in the goodput.",
      which, rough_amount(links.at("fail_stops")), percent(links.at("fail_stop_slowdown")));
}

std::string links_text(const PlanJson& links) {
  if (links.is_null()) return "The scenario names no bad link.";
  std::string text = fmt::format("Bad links add {} to a step, apart from jitter.",
                                 with_interval(links, "link_slowdown", percent));
  if (const PlanJson& each = links.at("link_costs"); each.size() > 1) {
    text += fmt::format(" The worst alone, {}, would add {}.", link_name(each.at(0)),
                        percent(each.at(0).at("slowdown")));
  }
  if (const PlanJson& range = links.at("timeout_range"); !range.is_null()) {
    const auto at = [&](const char* end) {
      return fmt::format(
          "{} with a timeout of {}", percent(range.at(end).at("link_slowdown")),
          format_duration(Duration(range.at(end).at("timeout_seconds").get<double>())));
    };
    text += fmt::format(" The NICs' timeout is unknown. The links add {}, and {}.", at("shortest"),
                        at("longest"));
  }
  return text + link_failures_text(links);
}

std::string basis_text(const PlanJson& plan) {
  std::map<std::string, int> counts;
  for (const PlanJson& input : plan.at("inputs")) ++counts[input.at("basis")];
  std::string text = fmt::format(
      "All these figures are simulated, and ranges are 95% intervals. Of the inputs, {} measured, "
      "{} simulated and {} assumed.",
      counted(counts["measured"], "is", "are"), counts["simulated"], counts["assumed"]);
  if (const PlanJson& most = plan.at("matters_most").at("risk"); !most.is_null()) {
    text += fmt::format(" The assumption that matters most is {}: with {}, the risk is {}.",
                        most.at("label").get<std::string>(), most.at("with").get<std::string>(),
                        chance_text(most.at("unseen_corruption_chance")));
  }
  if (const PlanJson& most = plan.at("matters_most").at("cost"); !most.is_null()) {
    text += fmt::format(" For the cost it is {}: with {}, the job loses {} GPU-hours.",
                        most.at("label").get<std::string>(), most.at("with").get<std::string>(),
                        rough_amount(most.at("gpu_hours_lost")));
  }
  return text;
}

}  // namespace

std::string chance_text(double chance) {
  if (chance > 0.995 && chance < 1) return "over 99%";
  if (chance > 0 && chance < 1e-6) return "under 0.0001%";
  return chance < 0.995 ? fmt::format("{:.2g}%", 100 * chance) : percent(chance);
}

std::vector<PlanSentence> plan_answer(const PlanJson& plan) {
  std::vector<PlanSentence> answer;
  for (const PlanJson& limit : plan.at("limits"))
    answer.push_back({"limit", limit_text(plan, limit)});
  answer.insert(answer.end(), {{"plan", decision_text(plan)},
                               {"omitted", omitted_text(plan)},
                               {"near tie", near_tie_text(plan)},
                               {"step", step_text(plan)},
                               {"cost", cost_text(plan)},
                               {"alarms", alarms_text(plan)},
                               {"risk", risk_text(plan)},
                               {"bad GPU", bad_gpu_text(plan)},
                               {"links", links_text(plan.at("links"))},
                               {"basis", basis_text(plan)}});
  std::erase_if(answer, [](const PlanSentence& sentence) { return sentence.text.empty(); });
  return answer;
}

std::vector<PlanSentence> planned_job(const PlanJson& plan) {
  const double background = plan.at("background_write_seconds");
  const PlanJson& coverage = plan.at("coverage");
  return {
      {"model", plan.at("model")},
      {"ranks", plan.at("ranks")},
      {"steps",
       fmt::format("{}, of {:.4g} s each; {} with all that is lost",
                   steps_and_time(plan, plan.at("steps")), plan.at("step_seconds").get<double>(),
                   format_duration(Duration(plan.at("wall_seconds").get<double>())))},
      {"saving",
       fmt::format("the newest {} kept; training stands still for {} for each{}",
                   counted(plan.at("keep_checkpoints"), "checkpoint is", "checkpoints are"),
                   format_duration(Duration(plan.at("checkpoint_seconds").get<double>())),
                   background > 0
                       ? ", and the write goes on for " + format_duration(Duration(background))
                       : "")},
      {"faults",
       fmt::format("{} fail-stops and {} silent faults are expected",
                   rough_amount(plan.at("fail_stops")), rough_amount(plan.at("silent_faults")))},
      {"coverage", fmt::format("{} of silent faults raise an alarm within {}; {}",
                               with_interval({{"s", coverage.at("share")},
                                              {"s_interval", coverage.at("interval")}},
                                             "s", percent),
                               counted(coverage.at("within_steps"), "step"),
                               plan.at("coverage_basis").get<std::string>())},
      {"guard", plan.at("replays") ? "the script must hand its micro-batches to rf.Guard"
                                   : "torchrun ... -m ringfault.torch --settings FILE train.py"},
      {"gaps",
       "the guard has not run on a GPU, and it sees no product that runs in Triton, in a library's "
       "own kernels or in a CUDA graph"}};
}

}  // namespace ringfault::analysis
