#include "ringfault/results/observed_scores.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/results/hdf5.hpp"
#include "ringfault/results/hdf5_reader.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kScoresVersion = 1, kRunsInATurn = 10;

std::string tail_dataset(const CheckOutline& check, int half) {
  return fmt::format("largest/{}/half{}", check.name, half);
}

void add_score(ObservedScores::Scored& scored, double score) {
  if (std::isnan(score)) return;
  scored.above_threshold += score > scored.check.threshold ? 1 : 0;
  if (std::isinf(score)) {
    ++scored.unbounded;
    return;
  }
  auto& [count, largest] =
      scored.halves.at((scored.halves[0].count + scored.halves[1].count) / kRunsInATurn % 2);
  ++count;
  if (largest.size() == ObservedScores::kLargestKept) {
    if (score <= largest.front()) return;
    largest.erase(largest.begin());
  }
  largest.insert(std::ranges::upper_bound(largest, score), score);
}

ObservedScores::Scored read_scored(const Hdf5Reader& file, const nlohmann::json& json) {
  ObservedScores::Scored scored{.check = CheckOutline::of(json),
                                .unbounded = json.at("unbounded"),
                                .above_threshold = json.at("above_threshold")};
  const auto newest = file.column<double>("scores/" + scored.check.name);
  scored.newest.assign(newest.begin(), newest.end());
  bool whole = scored.check.every > 0 && file.rows("steps/step") == std::ssize(newest);
  for (const int half : {0, 1}) {
    auto& [count, largest] = scored.halves.at(half);
    count = json.at("scores").at(half);
    largest = file.column<double>(tail_dataset(scored.check, half));
    whole = whole && std::ranges::is_sorted(largest) &&
            std::ranges::all_of(largest, [](double score) { return std::isfinite(score); }) &&
            std::ssize(largest) == std::min<std::int64_t>(count, ObservedScores::kLargestKept);
  }
  if (!whole)
    throw InputError(fmt::format("{}: is damaged: the scores of {} do not match its summary",
                                 file.name(), scored.check.name));
  return scored;
}

}  // namespace

bool ObservedScores::is_in(const std::filesystem::path& path) {
  const Hdf5Reader file(path);
  return file.text_attribute("format") == "ringfault-results" &&
         file.text_attribute("kind") == "scores";
}

ObservedScores ObservedScores::read(const std::filesystem::path& path) {
  if (!is_in(path)) throw InputError(path.string() + ": is not a file of a job's scores");
  const Hdf5Reader file(path);
  if (file.integer_attribute("version") > kScoresVersion)
    throw InputError(file.name() + ": needs a later ringfault");
  try {
    const nlohmann::json summary = nlohmann::json::parse(file.text("summary"));
    const auto newest = file.column<std::int64_t>("steps/step");
    ObservedScores scores{file.text("scenario"),
                          summary.at("ranks"),
                          {},
                          summary.at("steps"),
                          {newest.begin(), newest.end()}};
    // Later readings of the scenario could not name the file.
    Document::parse(scores.scenario, file.name());
    if (scores.ranks < 1)
      throw InputError(file.name() + ": its summary is damaged: it has no ranks");
    for (const nlohmann::json& check : summary.at("checks"))
      scores.checks.push_back(read_scored(file, check));
    return scores;
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: its summary is damaged: {}", file.name(), error.what()));
  }
}

void ObservedScores::add(Step step, std::span<const double> scores) {
  invariant(scores.size() == checks.size(), "there is a score for each check");
  const bool full = newest_steps.size() >= kNewestKept;
  ++steps;
  newest_steps.push_back(step);
  if (full) newest_steps.pop_front();
  for (std::size_t i = 0; i < checks.size(); ++i) {
    add_score(checks[i], scores[i]);
    checks[i].newest.push_back(scores[i]);
    if (full) checks[i].newest.pop_front();
  }
}

void ObservedScores::write(const std::filesystem::path& path) const {
  Hdf5Writer file(path, Overwrite::allow);
  file.attribute("format", "ringfault-results");
  file.attribute("version", kScoresVersion);
  file.attribute("kind", "scores");
  file.text("scenario", scenario);
  file.append("steps/step", std::vector<std::int64_t>(newest_steps.begin(), newest_steps.end()));
  nlohmann::ordered_json summary{
      {"ranks", ranks}, {"steps", steps}, {"checks", nlohmann::ordered_json::array()}};
  for (const Scored& scored : checks) {
    summary["checks"]
        .emplace_back(scored.check.to_json())
        .update({{"scores", {scored.halves[0].count, scored.halves[1].count}},
                 {"unbounded", scored.unbounded},
                 {"above_threshold", scored.above_threshold}});
    file.append("scores/" + scored.check.name,
                std::vector<double>(scored.newest.begin(), scored.newest.end()));
    for (const int half : {0, 1})
      file.append(tail_dataset(scored.check, half), scored.halves.at(half).largest);
  }
  file.text("summary", summary.dump());
  file.commit();
}

std::string ObservedScores::settings_of(const CheckOutline& check) const {
  return Document::parse(scenario)
      .root()
      .table("checks")
      .table(check.name)
      .inline_text({"every", check.threshold_key});
}

}  // namespace ringfault
