#include "ringfault/detect/scoring/seal.hpp"

#include <algorithm>
#include <array>

#include "ringfault/core/scenario/check_keys.hpp"
#include "ringfault/detect/check_table.hpp"

namespace ringfault {
namespace {

// Fingerprints each buffer when it is written, and again before it is next needed.
class SealCheck final : public Check, private Tap {
 public:
  SealCheck(Trainer& trainer, Step every, SealSettings settings)
      : trainer_(trainer),
        every_(every),
        settings_(settings),
        seals_(trainer.placement().ranks()),
        broken_(seals_.size()) {}

  Tap* tap() override { return this; }

  // After a start or a rollback, the state was written by no update that this has seen.
  void begin(Step step, bool due) override {
    due_ = due;
    std::ranges::fill(broken_, 0);
    if (std::exchange(sealed_for_, 0) != step && due) seal_state();
  }

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage != Stage::reduced_gradient) return std::nullopt;
    trainer_.gather(gathered_, [&](Replica& replica, Rank rank) {
      for (const Sealed buffer : {kWeights, kOptimizer})
        verify(rank, buffer, fingerprint_of(replica, buffer));
      if (settings_.gradients)
        verify(rank, kReducedGradient, trainer_.readings()[rank].gradient.fingerprint);
      return broken_[rank];
    });
    return judge_seals(gathered_);
  }

 private:
  Flow inspect(Stage stage, Step step, Trainer& /*trainer*/) override {
    if (stage == Stage::updated_weights && (step + 1) % every_ == 0) {
      seal_state();
      sealed_for_ = step + 1;
    }
    return Flow::go_on;
  }

  void seal_state() {
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      for (const Sealed buffer : {kWeights, kOptimizer})
        seals_[rank][buffer] = fingerprint_of(replica, buffer);
    });
  }

  void pass(const Work& work, Tensor gradient, Next next) override {
    next();
    if (due_ && settings_.gradients && !work.audit)
      seals_[work.holder][kOwnGradient] = work.replica.fingerprint(gradient);
  }

  void all_reduce(Step /*step*/, Trainer& /*trainer*/, Next next) override {
    if (!due_ || !settings_.gradients) return next();
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      verify(rank, kOwnGradient, replica.fingerprint(replica.gradient));
    });
    next();
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      seals_[rank][kReducedGradient] = replica.fingerprint(replica.gradient);
    });
  }

  std::uint64_t fingerprint_of(Replica& replica, Sealed buffer) const {
    if (buffer == kWeights) return settings_.weights ? replica.fingerprint(replica.weights()) : 0;
    return settings_.optimizer ? replica.optimizer_fingerprint() : 0;
  }

  void verify(Rank rank, Sealed buffer, std::uint64_t now) {
    if (now != seals_[rank][buffer]) broken_[rank] |= 1U << buffer;
  }

  Trainer& trainer_;
  Step every_;
  SealSettings settings_;
  bool due_ = false;
  Step sealed_for_ = 0;
  // By rank.
  std::vector<std::array<std::uint64_t, kSealedBuffers>> seals_;
  std::vector<unsigned> broken_, gathered_;
};

}  // namespace

CheckRecipe read_seal_check(const Table& table) {
  const Step every = table.integer("every", 1, {1});
  const SealSettings settings = SealSettings::read(table);
  return {[=](Trainer& trainer) { return std::make_unique<SealCheck>(trainer, every, settings); }};
}

}  // namespace ringfault
