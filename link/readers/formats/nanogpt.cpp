#include "ringfault/link/readers/formats/format.hpp"

// nanoGPT:        "iter 10: loss 3.1, time 87.20ms, mfu 3.1%"
// build-nanogpt:  "step 10 | loss: 8.61 | lr: 1e-4 | norm: 2.93 | dt: 19315.15ms"
// modded-nanogpt: "step:10/5100 train_loss:7.09 train_time:61759ms", where the time adds up.
namespace ringfault::readers {
namespace {

class NanoGpt final : public Format {
 public:
  explicit NanoGpt(Scan& scan) : Format(scan, "nanoGPT") {}

  bool take(const Line& line) override {
    const std::string_view text = line.whole;
    if (!has(text, "ms")) return false;
    const std::string_view label = number_after(text, "iter ") ? "iter" : "step";
    const auto step = as_index(number_after(text, label));
    if (!step) return false;
    StepLog::Entry entry = entry_behind(text.substr(0, text.find(label)));
    StepRecord& record = entry.record;
    record.step = step;
    record.loss = number_after(text, has(text, "train_loss") ? "train_loss" : "loss");
    record.grad_norm = number_after(text, "norm");
    if (const auto so_far = milliseconds_after(text, "train_time")) {
      // An evaluation repeats the step before it.
      if (step == step_ && has(text, "val_loss")) return true;
      // The clock starts again once the kernels are compiled.
      if (step_ && step > step_ && *so_far > so_far_)
        record.seconds = (*so_far - so_far_) / 1000 / static_cast<double>(*step - *step_);
      entry.mean = true;
      step_ = step;
      so_far_ = *so_far;
      if (step == 0 && has(text, "val_loss")) return true;
    } else {
      record.seconds = from_milliseconds(milliseconds_after(text, has(text, "dt") ? "dt" : "time"));
      if (!record.seconds) return false;
    }
    add_step(entry);
    return true;
  }

 private:
  static std::optional<double> milliseconds_after(std::string_view text, std::string_view label) {
    const std::size_t at = text.find(label);
    if (at == std::string_view::npos) return std::nullopt;
    const Words words = parts_of(text.substr(at + label.size(), 40), " :=,|");
    const bool has_unit =
        !words.empty() && (words[0].ends_with("ms") || (words.size() > 1 && words[1] == "ms"));
    return has_unit ? number_after(text.substr(at), label) : std::nullopt;
  }

  std::optional<std::int64_t> step_;
  double so_far_ = 0;
};

}  // namespace

MakeFormat kNanoGpt = make_format<NanoGpt>;

}  // namespace ringfault::readers
