#include "ringfault/inject/defect.hpp"

namespace ringfault {
namespace {

// The host's copies of a device's tensors. Their transfers are the defect, and are counted.
class HostCopies {
 public:
  explicit HostCopies(Device& device) : device_(device), memory_(backend_->open({})) {}

  Device& host() const { return memory_.device(); }
  Tensor allocate_like(Tensor tensor) { return memory_.allocate(tensor.type, tensor.count); }

  Tensor fetch(Tensor tensor) {
    const Tensor copy = allocate_like(tensor);
    fetch_into(copy, tensor);
    return copy;
  }
  void fetch_into(Tensor copy, Tensor tensor) { move(host(), copy, device_, tensor); }
  void put_back(Tensor tensor, Tensor copy) { move(device_, tensor, host(), copy); }

 private:
  static void move(Device& to, Tensor target, Device& from, Tensor source) {
    if (source.empty()) return;
    std::vector<std::byte> bytes(source.bytes());
    from.download(source, bytes);
    to.upload(target, bytes);
  }

  Device& device_;
  std::unique_ptr<Backend> backend_ = open_backend(BackendKind::cpu);
  DeviceMemory memory_;
};

// The result is right, and on the exact path has the same bits.
class OnHost final : public Defect {
 public:
  explicit OnHost(Site site) : site_(site) {}

  std::string action() const override { return "falls back to the host for"; }

  void before(const DefectCall& call) const override {
    if (call.fires) call.log(0, {DefectCall::kNoElement});
    call.kept.values.clear();
  }

  void run_update(const DefectCall& call, const op::Update& update, RunUpdate next) const override {
    if (site_ == Site::update) return update_on_host(call.device, update);
    // Once a step, though the update may be several operations.
    if (std::exchange(call.kept.values, {{}}).empty()) summarize_on_host(call);
    next(update);
  }

 private:
  // Tensor by tensor, as a framework would.
  static void summarize_on_host(const DefectCall& call) {
    HostCopies copies(call.device);
    const Replica& replica = *call.replica;
    const Tensor gradient = copies.allocate_like(replica.gradient);
    for (const Parameter& parameter : call.config.layout.parameters)
      copies.fetch_into(parameter.in(gradient), parameter.in(replica.gradient));
    const Tensor summary = copies.allocate_like(replica.gradient_summary());
    copies.host().run(op::Summarize{gradient, summary});
    copies.put_back(replica.gradient_summary(), summary);
  }

  static void update_on_host(Device& device, const op::Update& update) {
    HostCopies copies(device);
    op::Update there = update;
    for (Tensor* tensor : {&there.weights, &there.gradient, &there.summary, &there.rows})
      *tensor = copies.fetch(*tensor);
    for (Tensor& state : there.states) state = copies.fetch(state);
    copies.host().run(there);
    copies.put_back(update.weights, there.weights);
    for (std::size_t i = 0; i < update.states.size(); ++i)
      copies.put_back(update.states[i], there.states[i]);
  }

  Site site_;
};

}  // namespace

std::shared_ptr<const Defect> read_on_host(const DefectContext& context) {
  return std::make_shared<OnHost>(context.site);
}

}  // namespace ringfault
