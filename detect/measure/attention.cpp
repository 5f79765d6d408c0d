#include <map>

#include "ringfault/detect/measure/probe.hpp"
#include "ringfault/detect/measure/suspect_log.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/vote/confirmation.hpp"

namespace ringfault {
namespace {

struct AttentionLog : SuspectLog {
  AttentionLog(Replica& replica, const TrainingConfig& config)
      : SuspectLog(replica, config.shape.layers,
                   8 * config.shape.context * config.shape.head_width) {}

  // By module: what its latest forward pass wrote.
  std::map<int, Tensor> outputs;
};

// Scores the identities of each layer's attention, right after its backward pass.
class AttentionProbe final : public Probe, private Tap {
 public:
  AttentionProbe(Trainer& trainer, const CheckSettings& check)
      : trainer_(trainer),
        threshold_(check.limit.threshold),
        rounding_{trainer.config().shape.activations == DType::bf16, trainer.backend().exact()},
        logs_(trainer) {}

  Tap* tap() override { return this; }
  void begin(Step /*step*/, bool due, bool /*due_next*/) override { due_ = due; }

  void take(Step /*step*/, Measurements& measured) override {
    const ModelShape& shape = trainer_.config().shape;
    const auto confirm = [&](std::size_t /*index*/, std::int64_t place,
                             std::span<const float> all) {
      const auto size = static_cast<std::size_t>(shape.context * shape.head_width);
      return has_erred(SuspectHead{all.first(3 * size), all.subspan(3 * size, 3 * size),
                                   all.subspan(6 * size, size), all.last(size), shape.head_width,
                                   place % shape.head_width},
                       rounding_);
    };
    trainer_.gather(measured.attention, [&](Replica& replica, Rank rank) {
      return logs_.of(replica, rank).worst(replica.device(), threshold_, confirm);
    });
  }

 private:
  void begin_work(const Work& work) override {
    if (due_) logs_.of(work.replica, work.holder).clear();
  }

  void operation(const Work& work, const OperationLabel& label, const Operation& operation,
                 NextOperation next) override {
    next(operation);
    if (!due_ || work.audit) return;
    AttentionLog& log = logs_.of(work.replica, work.holder);
    if (std::holds_alternative<op::Attention>(operation)) log.outputs[label.module] = label.output;
    const auto* backward = std::get_if<op::AttentionBackward>(&operation);
    if (backward == nullptr) return;
    Device& device = work.replica.device();
    const op::AttentionShape& shape = backward->shape;
    const Tensor out = log.outputs.at(label.module);
    device.run(op::AttentionIdentities{shape, backward->qkv, out, backward->d_out, backward->d_qkv,
                                       sum_limit_of_attention(rounding_), log.add(device, label)});
    const std::int64_t width = shape.heads * shape.head_width;
    const auto one_head = [&](Tensor tensor, std::int64_t parts) {
      const std::int64_t rows = parts * shape.context;
      return op::KeepSuspect::Block{tensor, rows,         shape.head_width, width,
                                    1,      rows * width, shape.head_width};
    };
    log.keep_if_suspect(device,
                        {.places_per_major = width,
                         .places_per_minor = shape.head_width,
                         .blocks = {one_head(backward->qkv, 3), one_head(backward->d_qkv, 3),
                                    one_head(out, 1), one_head(backward->d_out, 1)}},
                        threshold_);
  }

  Trainer& trainer_;
  double threshold_;
  Rounding rounding_;
  PerReplica<AttentionLog> logs_;
  bool due_ = false;
};

}  // namespace

std::unique_ptr<Probe> make_attention_probe(Trainer& trainer, const CheckSettings& check) {
  return std::make_unique<AttentionProbe>(trainer, check);
}

}  // namespace ringfault
