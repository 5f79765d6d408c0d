#include <algorithm>
#include <cmath>

#include "ringfault/detect/measure/probe.hpp"
#include "ringfault/detect/per_replica.hpp"

namespace ringfault {
namespace {

// One replica's checksums in a step.
struct ProductSums {
  // A weight's gradient is compared only after the pass, so that it is covered until it is used.
  struct Deferred {
    op::MatMul product;
    Tensor expected;
    std::int64_t slot;
  };

  ProductSums(Replica& replica, const TrainingConfig& config) {
    for (Tensor* pairs : {&weights, &expected, &measured})
      *pairs = replica.allocate(DType::f32, 2 * config.layout.longest_product_side);
    bias = replica.allocate(DType::f32, 2);
    kept = replica.allocate(DType::f32, 2 * config.layout.weight_gradient_rows);
    residuals = replica.allocate(DType::f32, 3 * std::ssize(config.layout.products));
  }

  Tensor weights, expected, measured, bias, kept, residuals;
  std::int64_t products_seen = 0, kept_used = 0;
  std::vector<Deferred> deferred;
  // By slot in `residuals`: an index into Layout::products, or -1 for a weight's gradient.
  std::vector<int> checked;
};

// The row sums of the product a b are a times the row sums of b. This measures the largest
// difference between the two, as a multiple of what rounding can make.
class ProductProbe final : public Probe, private Tap {
 public:
  ProductProbe(Trainer& trainer, const CheckSettings& check)
      : trainer_(trainer), every_(check.every), sample_(check.sample), sums_(trainer) {}

  Tap* tap() override { return this; }
  void begin(Step /*step*/, bool due, bool /*due_next*/) override { due_ = due; }

  void take(Step /*step*/, Measurements& measured) override {
    trainer_.gather(measured.products, [&](Replica& replica, Rank rank) {
      return worst_of(replica.device(), sums_.of(replica, rank));
    });
  }

 private:
  void begin_work(const Work& work) override {
    if (!due_) return;
    ProductSums& sums = sums_.of(work.replica, work.holder);
    sums.products_seen = sums.kept_used = 0;
    sums.deferred.clear();
    sums.checked.clear();
  }

  // Products take turns, so that each is checked once in every 1 / sample runs.
  bool is_sampled(std::int64_t product, Step step) const {
    const Step runs = step / every_;
    const auto turn = static_cast<double>(product + runs);
    return std::floor((turn + 1) * sample_) > std::floor(turn * sample_);
  }

  void operation(const Work& work, const OperationLabel& label, const Operation& operation,
                 NextOperation next) override {
    next(operation);
    const auto* product = std::get_if<op::MatMul>(&operation);
    if (!due_ || work.audit || product == nullptr) return;
    ProductSums& sums = sums_.of(work.replica, work.holder);
    if (!is_sampled(sums.products_seen++, work.step)) return;
    Device& device = work.replica.device();
    const auto slot = std::ssize(sums.checked);
    sums.checked.push_back(label.product);
    // The embedding adds to a tied table's gradient later.
    const bool deferred =
        label.product < 0 && product->out.address != work.replica.gradient.address;
    const Tensor expected = deferred ? sums.kept.slice(sums.kept_used, 2 * product->rows)
                                     : sums.expected.slice(0, 2 * product->rows);
    predict(device, *product, sums, expected);
    if (!deferred) return compare(device, {*product, expected, slot}, sums);
    sums.kept_used += expected.count;
    sums.deferred.push_back({*product, expected, slot});
  }

  static void predict(Device& device, const op::MatMul& product, const ProductSums& sums,
                      Tensor expected) {
    const Tensor weights = sums.weights.slice(0, 2 * product.depth);
    const Tensor bias = product.bias.empty() ? Tensor() : sums.bias;
    device.run(op::Checksum{
        product.b, {}, {}, weights, product.depth, product.columns, product.b_transposed});
    if (!bias.empty()) device.run(op::Checksum{product.bias, {}, {}, bias, 1, product.columns});
    device.run(op::Checksum{product.a, weights, bias, expected, product.rows, product.depth,
                            product.a_transposed});
  }

  // An output takes depth + 1 roundings, and the checksums four. Storing an output in bf16 rounds
  // it once more, and so does each factor that is rounded to bf16 on its way in.
  void compare(Device& device, const ProductSums::Deferred& job, const ProductSums& sums) const {
    constexpr double kBf16Roundoff = 0x1p-8;
    const op::MatMul& product = job.product;
    const bool exact = trainer_.backend().exact();
    // Tensor cores truncate their sums.
    const double roundings = static_cast<double>(product.depth + 5) * kRoundoff * (exact ? 1 : 4);
    const int rounded_factors = !exact ? 2 : (product.a.type != product.b.type ? 1 : 0);
    const double by_expected =
        1.01 * (roundings / (1 - std::min(roundings, 0.5)) + rounded_factors * kBf16Roundoff);
    const double by_measured = product.out.type == DType::bf16 ? 1.01 * kBf16Roundoff : 0;
    const Tensor measured = sums.measured.slice(0, 2 * product.rows);
    device.run(op::Checksum{product.out, {}, {}, measured, product.rows, product.columns});
    device.run(op::Residual{measured, job.expected, sums.residuals.slice(job.slot, 1),
                            static_cast<float>(by_measured), static_cast<float>(by_expected)});
  }

  WorstProduct worst_of(Device& device, const ProductSums& sums) const {
    for (const ProductSums::Deferred& job : sums.deferred) compare(device, job, sums);
    std::vector<float> residuals(sums.checked.size());
    device.download(sums.residuals.slice(0, std::ssize(residuals)),
                    std::as_writable_bytes(std::span(residuals)));
    if (residuals.empty()) return {};
    const auto largest = std::ranges::max_element(residuals);
    return {*largest, sums.checked[largest - residuals.begin()]};
  }

  Trainer& trainer_;
  Step every_;
  double sample_;
  PerReplica<ProductSums> sums_;
  bool due_ = false;
};

}  // namespace

std::unique_ptr<Probe> make_product_probe(Trainer& trainer, const CheckSettings& check) {
  return std::make_unique<ProductProbe>(trainer, check);
}

}  // namespace ringfault
