#include <fmt/core.h>

#include <deque>
#include <span>

#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/input/pattern.hpp"

// The trainers whose steps are plain patterns, and the user's own patterns.
namespace ringfault::readers {
namespace {

// Where two patterns give one value, the first that matches counts.
std::vector<StepPatterns> known_trainers() {
  const std::string composer =
      "Train loss/train/total:{loss}\nTrain throughput/batches_per_sec:{steps_per_second}\n"
      "Train l2_norm/grad/global:{grad_norm}\nTrain time/batch:{step}";
  return {
      {"MaxText", "completed step:{step}, seconds:{seconds}\n, loss:{loss}"},
      // NeMo's `iteration` starts again in each epoch.
      {"NeMo",
       "Training epoch {...}global_step:{step}\nreduced_train_loss:{loss}\n"
       "train_step_timing in s:{seconds}\ngrad_norm:{grad_norm}"},
      // The bar rounds its `global_step` to three digits, so the step is the batch, counted across
      // epochs.
      {"Lightning",
       "Epoch {epoch}:{...} {step}/{steps_in_epoch} [\nreduced_train_loss={loss}\n"
       "train_loss_step={loss}\ntrain_loss={loss}\ntrain/loss={loss}\n, loss={loss}\n"
       "train_step_timing in s={seconds}"},
      {"OLMo", "[step={step}/",
       "train/CrossEntropyLoss={loss}\ntrain/CE loss={loss}\noptim/total_grad_norm={grad_norm}\n"
       "optim/total grad norm={grad_norm}"},
      {"LLM Foundry", "[epoch={epoch}][batch={step}/{steps_in_epoch}]", composer},
      {"LLM Foundry", "[batch={step}/{...}]:", composer},
      {"LLM Foundry", "[token={count}/{...}]:", composer},
      {"LLM Foundry", "[sample={count}/{...}]:", composer},
      {"DeepSpeed", "/global_step={step}, RunningAvgSamplesPerSec", "", true},
      {"DeepSpeed", "step={step}, skipped=", "", true},
  };
}

class Trainers final : public Format {
 public:
  explicit Trainers(Scan& scan) : Format(scan, "steps") {
    for (const auto& list : {scan.names().steps(), known_trainers()}) {
      for (const StepPatterns& patterns : list) trainers_.emplace_back(patterns);
    }
  }

  bool take(const Line& line) override {
    for (Trainer& trainer : trainers_) {
      const auto found = match(line.whole, trainer.line.front());
      if (!found) continue;
      StepLog::Entry entry = entry_behind(found->front);
      fill(*found, entry);
      fill_from(line.whole, std::span(trainer.line).subspan(1), entry);
      fill_from(line.whole, trainer.below, entry);
      // A progress bar shows a step first with the values of the step before.
      if (current_ != &trainer || !trainer.below.empty() || entry.writer != entry_.writer ||
          entry.record.step != entry_.record.step)
        leave();
      current_ = &trainer;
      entry_ = entry;
      entry_line_ = scan_.source->line();
      return true;
    }
    std::optional<Match> alike;
    for (const Trainer& trainer : trainers_) {
      if (!alike && trainer.patterns.is_own)
        alike = match(line.whole, up_to_step(trainer.line.front()));
    }
    const auto step = alike ? number_of((*alike)["step"]) : std::nullopt;
    const bool is_of_another_step = step && as_index(step) != entry_.record.step;
    if (current_ != nullptr && !is_of_another_step &&
        fill_from(line.whole, current_->below, entry_))
      return true;
    if (alike) miss(scan_.source->line());
    return false;
  }

  void leave() override {
    Trainer* trainer = std::exchange(current_, nullptr);
    const StepRecord& record = entry_.record;
    if (trainer == nullptr) return;
    if (!record.seconds && !record.loss && !record.end_time) {
      if (trainer->patterns.is_own) miss(entry_line_);
      return;
    }
    if (trainer->patterns.is_fallback) return trainer->fallback.add(entry_);
    set_name(trainer->patterns.name);
    add_step(entry_);
  }

  void finish() override {
    for (Trainer& trainer : trainers_) {
      if (!scan_.steps.empty() || trainer.fallback.empty()) continue;
      scan_.steps = std::move(trainer.fallback);
      scan_.used(trainer.patterns.name);
    }
    if (missed_ == 0) return;
    const std::string text = fmt::format(
        "your pattern of steps matches only in part, and gives no step, in {} from line {} on",
        counted(missed_, "line"), first_missed_);
    scan_.notes.push_back(scan_.file + ": " + text);
    // A file that gives nothing has a cause in place of notes.
    if (scan_.formats.empty() && scan_.passed_over.empty()) scan_.passed_over = text;
  }

 private:
  struct Trainer {
    explicit Trainer(StepPatterns given) : patterns(std::move(given)) {
      for (const auto& [text, list] :
           {std::pair(&patterns.line, &line), {&patterns.below, &below}}) {
        for (const std::string_view pattern : parts_of(*text, "\n")) {
          if (!trimmed(pattern).empty()) list->push_back(trimmed(pattern));
        }
      }
    }

    StepPatterns patterns;
    Words line, below;
    StepLog fallback;
  };

  // The pattern up to its {step}, or all of a pattern that has none.
  static std::string_view up_to_step(std::string_view pattern) {
    constexpr std::string_view kStep = "{step}";
    return has(pattern, kStep) ? pattern.substr(0, pattern.find(kStep) + kStep.size()) : pattern;
  }

  void miss(std::int64_t line) {
    first_missed_ = missed_++ == 0 ? line : std::min(first_missed_, line);
  }

  // Sets what the entry does not have yet.
  static void fill(const Match& found, StepLog::Entry& entry) {
    const auto number = [&](const char* name) { return number_of(found[name]); };
    StepRecord& record = entry.record;
    if (const auto step = number("step"); step && !record.step)
      record.step =
          as_index(*step + number("epoch").value_or(0) * number("steps_in_epoch").value_or(0));
    if (!record.loss) record.loss = number("loss");
    if (!record.grad_norm) record.grad_norm = number("grad_norm");
    if (!record.seconds) record.seconds = number("seconds");
    if (!record.seconds) record.seconds = from_milliseconds(number("milliseconds"));
    if (const auto rate = number("steps_per_second"); rate && !record.seconds) {
      record.seconds = 1 / *rate;
      entry.mean = true;
    }
  }

  static bool fill_from(std::string_view text, std::span<const std::string_view> patterns,
                        StepLog::Entry& entry) {
    bool any = false;
    for (const std::string_view pattern : patterns) {
      const auto found = match(text, pattern);
      if (found) fill(*found, entry);
      any |= found.has_value();
    }
    return any;
  }

  // Each holds views of its own texts, so none may move.
  std::deque<Trainer> trainers_;
  Trainer* current_ = nullptr;
  StepLog::Entry entry_;
  std::int64_t entry_line_ = 0;
  // The lines that look like steps by one of the user's patterns, but gave none.
  std::int64_t missed_ = 0, first_missed_ = 0;
};

}  // namespace

MakeFormat kTrainers = make_format<Trainers>;

}  // namespace ringfault::readers
