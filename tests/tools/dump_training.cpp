// dump_training SCENARIO FOLDER writes what PyTorch needs to repeat a scenario's training:
// initial.safetensors, final.safetensors, and raw arrays of each step and rank: batches.u32,
// losses.f32, and gradients.f32, in the order of parameters.txt.
#include <fstream>

#include "ringfault/net/thread_transport.hpp"
#include "ringfault/run/run_config.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault::test {
namespace {

class Recorder final : public Tap {
 public:
  explicit Recorder(const std::filesystem::path& folder)
      : batches_(folder / "batches.u32"),
        losses_(folder / "losses.f32"),
        gradients_(folder / "gradients.f32") {}

  void pass(const Work& work, Tensor gradient, Next next) override {
    next();
    append(batches_, work, work.replica.batch);
    append(losses_, work, work.replica.loss());
    append(gradients_, work, gradient);
  }

 private:
  static void append(std::ofstream& file, const Work& work, Tensor tensor) {
    std::string bytes(tensor.bytes(), '\0');
    work.replica.device().download(tensor, std::as_writable_bytes(std::span(bytes)));
    file << bytes;
  }

  std::ofstream batches_, losses_, gradients_;
};

void dump_training(const std::filesystem::path& scenario, const std::filesystem::path& folder) {
  Document document = Document::load(scenario);
  const TrainingConfig config = RunConfig::read(document).training;
  const auto backend = open_backend(config.backend);
  // One thread, so that the ranks are recorded in order.
  ThreadPool pool(1);
  ThreadTransport transport(pool);
  Trainer trainer(config, {*backend, transport, pool});
  Recorder recorder(folder);
  trainer.taps().attach(recorder);

  std::ofstream names(folder / "parameters.txt");
  for (const Parameter& parameter : config.layout.parameters) names << parameter.name << '\n';
  const File initial = File::create(folder / "initial.safetensors");
  save_weights(trainer, &initial);
  for (Step step = 1; step <= config.steps; ++step) trainer.run_step(step);
  const File final = File::create(folder / "final.safetensors");
  save_weights(trainer, &final);
}

}  // namespace
}  // namespace ringfault::test

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ringfault::test::dump_training(argv[1], argv[2]);
}
