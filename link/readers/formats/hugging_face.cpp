#include "ringfault/link/readers/formats/format.hpp"

// The Trainer's trainer_state.json, and the "{'loss': 0.06, 'grad_norm': 0.59, ...}" that it
// prints. Neither has step times, unless a logger puts the time in front or a callback adds
// `step_time`.
namespace ringfault::readers {
namespace {

class HuggingFace final : public Format {
 public:
  explicit HuggingFace(Scan& scan) : Format(scan, "Hugging Face") {}

  bool take(const Line& line) override {
    if (line.text.starts_with('"')) return take_member(line);
    const std::size_t at = line.whole.find("{'loss':");
    if (at == std::string_view::npos) return false;
    const std::string_view text = line.whole.substr(at);
    StepLog::Entry entry = entry_behind(line.whole.substr(0, at));
    entry.record.step = as_index(number_after(text, "step'"));
    entry.record.loss = number_after(text, "loss'");
    entry.record.grad_norm = number_after(text, "grad_norm'");
    entry.record.seconds = number_after(text, "step_time'");
    // Without numbers, nothing says how many steps lie between two lines.
    if (!entry.record.step && !entry.record.seconds) entry.clock = Clock::none;
    if (entry.clock == Clock::none) entry.record.end_time.reset();
    add_step(entry);
    return true;
  }

  bool take_json(const Json& json) override {
    const StepRecord record{index_of(json["step"].text), number_of(json["step_time"].text),
                            number_of(json["loss"].text), number_of(json["grad_norm"].text)};
    if (!record.step || !record.loss) return false;
    add_step({.record = record, .mean = true});
    return true;
  }

 private:
  // The state cut by grep. Its keys are sorted, so "step" ends an entry.
  bool take_member(const Line& line) {
    if (line.key == "loss") cut_.loss = number_of(line.value);
    if (line.key == "grad_norm") cut_.grad_norm = number_of(line.value);
    if (line.key == "step") {
      cut_.step = index_of(line.value);
      if (cut_.loss) add_step({cut_});
      cut_ = {};
    }
    return is_one_of(line.key, "loss grad_norm step");
  }

  StepRecord cut_;
};

}  // namespace

MakeFormat kHuggingFace = make_format<HuggingFace>;

}  // namespace ringfault::readers
