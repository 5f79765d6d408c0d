#include "ringfault/link/readers/formats/format.hpp"

// "2025-10-30 14:32:58,897 - root - INFO - step: 1  loss: 8.1661  grad_norm: 3.6855  memory: ..."
// It gives no step time: that is the time from one line to the next.
namespace ringfault::readers {
namespace {

class Torchtitan final : public Format {
 public:
  explicit Torchtitan(Scan& scan) : Format(scan, "torchtitan") {}

  bool take(const Line& line) override {
    const std::size_t at = line.whole.find("step: ");
    if (at == std::string_view::npos) return false;
    const std::string_view front = line.whole.substr(0, at), text = line.whole.substr(at);
    const auto step = as_index(number_after(text, "step:"));
    const auto loss = number_after(text, "loss:");
    // Other trainers print both too, with other fields in between.
    const Words words = parts_of(text.substr(0, 60), " \t,|");
    if (!step || !loss || words.size() < 3 || !words[2].starts_with("loss:") || has(text, "dt:"))
      return false;
    if (has(front, "validate")) return true;
    StepLog::Entry entry = entry_behind(front);
    entry.record.step = step;
    entry.record.loss = loss;
    entry.record.grad_norm = number_after(text, "grad_norm:");
    add_step(entry);
    return true;
  }
};

}  // namespace

MakeFormat kTorchtitan = make_format<Torchtitan>;

}  // namespace ringfault::readers
