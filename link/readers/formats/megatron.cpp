#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/formats/format.hpp"

// " iteration 20/ 1000 | elapsed time per iteration (ms): 1572.7 | lm loss: 1.2E+01 | ..."
namespace ringfault::readers {
namespace {

class Megatron final : public Format {
 public:
  explicit Megatron(Scan& scan) : Format(scan, "Megatron") {}

  bool take(const Line& line) override {
    if (start_record(line.whole)) return true;
    // A terminal or a web page wraps a record over the next lines.
    const bool goes_on = entry_ && scan_.source->line() == last_line_ + 1 && cells_.size() < 2000 &&
                         has(line.whole, "|") && !has(line.whole, "time (ms) |") &&
                         !has(line.whole, "memory (MB)") && !has(line.whole, "validation");
    if (goes_on) append(line.whole);
    return goes_on;
  }

  void leave() override {
    if (!entry_) return;
    StepRecord& record = entry_->record;
    for (const std::string_view cell : split(cells_, '|')) {
      const std::string_view label = cell.substr(0, cell.find(':'));
      const auto value = number_of(cell.substr(cell.rfind(':') + 1));
      if (label == "elapsedtimeperiteration(ms)" && value) record.seconds = *value / 1000;
      if (label == "elapsedtimeperiteration(s)") record.seconds = value;
      if (is_one_of(label, "lmloss lm-loss lm_loss loss")) record.loss = value;
      if (label == "gradnorm") record.grad_norm = value;
    }
    entry_->mean = true;
    if (record.seconds || record.loss) add_step(*entry_);
    entry_.reset();
  }

 private:
  bool start_record(std::string_view text) {
    std::size_t at = text.find("iteration ");
    if (at == std::string_view::npos) return false;
    std::string_view rest = text.substr(at + 10);
    const auto step = take_number(rest);
    const auto total = step && take_prefix(rest, "/") ? take_number(rest) : std::nullopt;
    // NeMo counts its iterations alike, and has other labels.
    if (total && has(rest, ":") && !has(rest, "consumed samples") && !has(rest, "elapsed time") &&
        !has(rest, " loss:") && !has(rest, "lm_loss"))
      return false;
    if (!total) {
      // What `grep -o` leaves.
      at = text.find("elapsed time per iteration");
      if (at == std::string_view::npos || (entry_ && !has(cells_, "elapsed"))) return false;
      rest = text.substr(at);
    }
    leave();
    StepLog::Entry& entry = entry_.emplace(entry_behind(text.substr(0, at)));
    if (total) entry.record.step = as_index(step);
    entry.total_steps = total.value_or(0);
    cells_.clear();
    append(rest);
    return true;
  }

  // Without spaces, since a line may be wrapped within a word or a number.
  void append(std::string_view text) {
    for (const std::string_view word : parts_of(text)) cells_ += word;
    if (!scan_.source->ended() && has(cells_, "|")) cells_.resize(cells_.rfind('|'));
    last_line_ = scan_.source->line();
  }

  std::optional<StepLog::Entry> entry_;
  std::string cells_;
  std::int64_t last_line_ = 0;
};

}  // namespace

MakeFormat kMegatron = make_format<Megatron>;

}  // namespace ringfault::readers
