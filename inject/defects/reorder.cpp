#include "ringfault/inject/defect.hpp"

namespace ringfault {
namespace {

// Every chunk's sum starts at another rank than usual. All ranks still get the same bits.
class Reorder final : public Defect {
 public:
  explicit Reorder(RandomStream random) : random_(random) {}

  std::string action() const override { return "changes the order of"; }
  bool is_collective() const override { return true; }

  void arrange(Ring& ring, int ranks, std::int64_t occasion) const override {
    if (ranks > 1) ring.rotate(1 + static_cast<int>(random_.below(ranks - 1, {occasion})));
  }

  // Whether any bits differ shows only against the fault-free run, so this counts as a change.
  void after(const DefectCall& call) const override {
    if (call.fires) call.log(0, {DefectCall::kNoElement, 0, 1});
  }

 private:
  RandomStream random_;
};

}  // namespace

std::shared_ptr<const Defect> read_reorder(const DefectContext& context) {
  if (context.config.cluster.ranks() < 3)
    context.fault.fail("kind", "a sum has another order only with three or more ranks");
  if (context.config.ring.native)
    context.fault.fail("kind", "NCCL's own all-reduce has no ring to reorder");
  return std::make_shared<Reorder>(context.random);
}

}  // namespace ringfault
