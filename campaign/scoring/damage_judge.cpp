#include "ringfault/campaign/scoring/damage_judge.hpp"

#include <cmath>
#include <utility>

#include "ringfault/core/text.hpp"

namespace ringfault {

void DamageJudge::judge(CampaignRecord& trial, const TrialEnd& end, const FinalState& fault_free,
                        RoundingNoise::Rerun rerun) {
  const FinalState& state = end.state;
  trial.fingerprint = hex(state.fingerprint);
  trial.loss_ratio = state.finite ? state.held_out_loss / fault_free.held_out_loss : HUGE_VAL;
  Damage damage = end.stopped ? Damage::fatal : judge_damage(state, fault_free, tolerance_);
  if (damage == Damage::harmful) {
    if (std::exchange(noise_step_, trial.step) != trial.step) noise_ = {};
    const auto ratio = [&](int number) { return rerun(number) / fault_free.held_out_loss; };
    if (noise_.explains(trial.loss_ratio, 1, ratio)) damage = Damage::benign;
  }
  trial.damage = name_of(damage);
}

}  // namespace ringfault
