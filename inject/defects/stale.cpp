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
  void before(const Visit& visit) const override {
    if (site_ != Site::update || !visit.kept.values.empty()) return;
    for (const Target& target : visit.targets)
      visit.kept.values.push_back(
          read_elements(visit.device, visit.locate(target), target.elements));
  }

  void after(const Visit& visit) const override {
    visit.kept.values.resize(visit.targets.size());
    for (int i = 0; i < std::ssize(visit.targets); ++i) {
      const Target& target = visit.targets[i];
      const Tensor tensor = visit.locate(target);
      std::vector<float> fresh = read_elements(visit.device, tensor, target.elements);
      std::vector<float>& copy = visit.kept.values[i];
      if (visit.fires) {
        copy.resize(fresh.size());
        write_elements(visit.device, tensor, target.elements, copy,
                       [&](const ElementChange& change) { visit.log(i, change); });
      }
      if (refreshes_ || !visit.fires) copy = std::move(fresh);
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
