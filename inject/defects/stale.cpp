#include "ringfault/inject/defect.hpp"
#include "ringfault/inject/elements.hpp"

namespace ringfault {
namespace {

// A copy of the elements overwrites them. Until a copy is taken it is a fresh buffer, all zeros.
class Stale final : public Defect {
 public:
  Stale(Site site, bool refreshes) : site_(site), refreshes_(refreshes) {}

  std::string action() const override {
    return refreshes_ ? "puts last time's values into" : "puts the same old values into";
  }
  bool has_targets() const override { return true; }

  // The weights exist before the first update.
  void before(const DefectCall& call) const override {
    if (site_ != Site::update || !call.kept.values.empty()) return;
    for (const Target& target : call.targets)
      call.kept.values.push_back(read_elements(call.device, call.locate(target), target.elements));
  }

  void after(const DefectCall& call) const override {
    call.kept.values.resize(call.targets.size());
    for (int i = 0; i < std::ssize(call.targets); ++i) {
      const Target& target = call.targets[i];
      const Tensor tensor = call.locate(target);
      std::vector<float> fresh = read_elements(call.device, tensor, target.elements);
      std::vector<float>& copy = call.kept.values[i];
      if (call.fires) {
        copy.resize(fresh.size());
        write_elements(call.device, tensor, target.elements, copy,
                       [&](const ElementChange& change) { call.log(i, change); });
      }
      if (refreshes_ || !call.fires) copy = std::move(fresh);
    }
  }

 private:
  Site site_;
  bool refreshes_;
};

}  // namespace

std::shared_ptr<const Defect> read_stale(const DefectContext& context) {
  return std::make_shared<Stale>(context.site, context.fault.boolean("refresh", true));
}

}  // namespace ringfault
