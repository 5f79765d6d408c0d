#include "support/runs.hpp"

#include <fmt/format.h>

namespace ringfault::test {

const Changes& tiny_model() {
  static const Changes changes{"cluster.device=cpu",
                               "model.layers=1",
                               "model.width=12",
                               "model.heads=2",
                               "model.context=7",
                               "model.vocabulary=123",
                               "train.micro_batch=2",
                               "train.learning_rate=1e-2",
                               "train.steps=30",
                               "train.checkpoint_every=10",
                               "data.held_out_sequences=16"};
  return changes;
}

RunConfig tiny_config(const Changes& changes) {
  Document document = Document::parse("");
  for (const std::string& change : tiny_model()) document.set(change);
  for (const std::string& change : changes) document.set(change);
  return RunConfig::read(document);
}

std::string faults(const std::vector<std::string>& tables) {
  return fmt::format("faults=[{{{}}}]", fmt::join(tables, "}, {"));
}

RunResult run_tiny(const Changes& changes, int threads, const RunOptions& options) {
  const RunConfig config = tiny_config(changes);
  return run(config, LocalMachine(config, threads).machine(), options);
}

std::vector<float> floats_in(Device& device, Tensor tensor) {
  std::vector<float> values(tensor.count);
  device.download(tensor, std::as_writable_bytes(std::span(values)));
  return values;
}

std::string refusal_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(nothing was refused)";
}

}  // namespace ringfault::test
