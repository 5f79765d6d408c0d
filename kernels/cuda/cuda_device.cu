#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "ringfault/core/plugin.hpp"
#include "ringfault/kernels/backend.hpp"
#include "ringfault/kernels/cuda/cuda_stream.cuh"
#include "ringfault/kernels/cuda/fast/kernels.cuh"

namespace ringfault::cuda {
namespace {

#ifdef __CUDACC__
constexpr bool kEmulated = false;
#else
constexpr bool kEmulated = true;
#endif

constexpr Duration kUsualDeadline{600};

struct Card {
  int ordinal = 0;
  cudaDeviceProp properties{};
};

// A stream and its memory on one card. Any thread may call it, so each call selects the card first.
class CudaDevice final : public Device {
 public:
  // `stream` is a deadline for a new one, or one to borrow.
  template <class StreamSource>
  CudaDevice(std::shared_ptr<const Card> card, Math math, StreamSource stream)
      : card_(std::move(card)),
        stream_(card_->ordinal, stream),
        queue_{stream_.handle(), card_->properties.multiProcessorCount * kBlocksPerMultiprocessor} {
    if (math == Math::fast) blas_.emplace(stream_.handle());
    if constexpr (std::is_same_v<StreamSource, Duration>) deadline_ = stream;
  }

  ~CudaDevice() override {
    cudaSetDevice(card_->ordinal);
    scratch_.release();
  }

  const Stream* stream() const override { return &stream_; }

  std::unique_ptr<Device> open_second_stream() const override {
    return std::make_unique<CudaDevice>(card_, Math::exact, deadline_);
  }

 private:
  [[nodiscard]] auto enter() const {
    auto call = stream_.watched();
    stream_.select();
    return call;
  }

  Address allocate(std::int64_t bytes) override {
    const auto call = enter();
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocate memory");
    return Address{reinterpret_cast<std::uintptr_t>(memory)};
  }

  void release(Address address) noexcept override {
    const auto call = stream_.watched();
    cudaSetDevice(card_->ordinal);
    cudaStreamSynchronize(queue_.stream);
    cudaFree(pointer<void>({address}));
  }

  void execute(const Operation& operation) override {
    const auto call = enter();
    std::visit([this](const auto& arguments) { this->launch(arguments); }, operation);
  }

  template <class Arguments>
  void launch(const Arguments& arguments) {
    if constexpr (requires(fast::Tools tools) { fast::run(arguments, tools); }) {
      if (blas_) return fast::run(arguments, {queue_, *blas_, scratch_});
    }
    cuda::run(arguments, queue_);
  }

  void launch(const op::Summarize& arguments) {
    const op::Listed input{arguments.input};
    launch(op::SummarizeList{{&input, 1}, arguments.out});
  }

  void launch(const op::SummarizeList& list) { cuda::run(list, queue_, scratch_of(list)); }
  void launch(const op::SketchList& list) { cuda::run(list, queue_, scratch_of(list)); }

  // The caller's memory, if the caller has lent some.
  template <class List>
  Tensor scratch_of(const List& list) {
    std::int64_t elements = 0;
    for (const op::Listed& input : list.inputs) elements += input.values.count;
    const std::int64_t bytes = list.scratch_bytes(elements, std::ssize(list.inputs));
    if (list.scratch.empty()) return scratch_.take(DType::byte, bytes);
    invariant(list.scratch.bytes() >= bytes, "the scratch memory is large enough");
    return list.scratch;
  }

  // From pageable memory, CUDA has taken the bytes by the time the call returns.
  void copy_from_host(Tensor target, const std::byte* source) override {
    const auto call = enter();
    check(cudaMemcpyAsync(pointer<void>(target), source, target.bytes(), cudaMemcpyHostToDevice,
                          queue_.stream),
          "upload");
  }

  void copy_to_host(Tensor source, std::byte* target) override {
    const auto call = enter();
    check(cudaMemcpyAsync(target, pointer<void>(source), source.bytes(), cudaMemcpyDeviceToHost,
                          queue_.stream),
          "download");
    stream_.finish();
  }

  void copy_from_peer(Tensor target, Device& peer, Tensor source) override {
    const auto call = stream_.watched();
    stream_.copy_from(static_cast<const CudaDevice&>(peer).stream_, source, target);
  }

  std::shared_ptr<const Card> card_;
  Duration deadline_ = kUsualDeadline;
  CudaStream stream_;
  Queue queue_;
  Scratch scratch_{*this};
  // Only on the fast path.
  std::optional<fast::Blas> blas_;
};

std::string name_with_uuid(const cudaDeviceProp& properties) {
  std::string text = std::string(properties.name) + ", GPU-";
  for (int i = 0; i < 16; ++i) {
    const auto byte = static_cast<unsigned char>(properties.uuid.bytes[i]);
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    for (const int digit : {byte / 16, byte % 16}) text += "0123456789abcdef"[digit];
  }
  return text;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Math math) : math_(math) {
    // Without a driver the call fails and leaves the count unset.
    int count = 0;
    check(cudaGetDeviceCount(&count), "find a GPU and its driver");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      auto card = std::make_shared<Card>();
      card->ordinal = ordinal;
      check(cudaGetDeviceProperties(&card->properties, ordinal), "describe a GPU");
      if (card->properties.major >= 8) cards_.push_back(std::move(card));
    }
    if (cards_.empty()) throw RunError("CUDA has no GPU of compute capability 8.0 or later");
    end_ = cards_.size();
    if (math == Math::fast) cublas::library();
  }

  std::string name() const override { return kEmulated ? "cuda-emulated" : "cuda"; }
  std::string description() const override {
    std::string model = cards_[first_]->properties.name;
    // All that the fast path's bits depend on.
    if (math_ == Math::fast && !kEmulated) {
      model += " (" + std::to_string(cards_[first_]->properties.multiProcessorCount) +
               " SMs, cuBLAS " + cublas::library().version + ")";
    }
    return end_ - first_ == 1 ? model : std::to_string(end_ - first_) + " x " + model;
  }
  bool exact() const override { return math_ == Math::exact; }
  bool has_streams() const override { return true; }

  // Devices are spread evenly, so the fullest card sets the limit.
  std::int64_t free_bytes() const override {
    std::size_t least = std::numeric_limits<std::size_t>::max();
    for (std::size_t i = first_; i < end_; ++i) {
      std::size_t free = 0;
      std::size_t total = 0;
      check(cudaSetDevice(cards_[i]->ordinal), "select the GPU");
      check(cudaMemGetInfo(&free, &total), "tell the free memory");
      least = std::min(least, free);
    }
    return static_cast<std::int64_t>(least * (end_ - first_));
  }

  AttentionMemory attention_memory(const op::AttentionShape& shape) const override {
    return math_ == Math::fast ? fast::attention_memory(shape) : cuda::attention_memory(shape);
  }

  // Each device holds its card, so the count of holders is the card's load.
  std::unique_ptr<Device> open(Gpu /*gpu*/) const override {
    std::size_t idlest = first_;
    for (std::size_t i = first_; i < end_; ++i) {
      if (cards_[i].use_count() < cards_[idlest].use_count()) idlest = i;
      if (math_ == Math::fast &&
          std::string(cards_[i]->properties.name) != cards_[first_]->properties.name) {
        throw RunError(
            "the fast path repeats its bits only on one type of GPU; choose some that are alike "
            "with CUDA_VISIBLE_DEVICES");
      }
    }
    return std::make_unique<CudaDevice>(cards_[idlest], math_, deadline_);
  }

  std::unique_ptr<Device> open_in(int ordinal, void* stream) const override {
    for (const auto& card : cards_) {
      if (card->ordinal == ordinal)
        return std::make_unique<CudaDevice>(card, math_, static_cast<cudaStream_t>(stream));
    }
    throw RunError("CUDA has no GPU " + std::to_string(ordinal) +
                   " of compute capability 8.0 or later");
  }

  std::vector<std::string> hardware() const override {
    std::vector<std::string> names;
    names.reserve(cards_.size());
    for (const auto& card : cards_)
      names.push_back(kEmulated ? description() : name_with_uuid(card->properties));
    return names;
  }

  void set_deadline(Duration deadline) override { deadline_ = deadline; }

  void use_only(int piece) override {
    invariant(piece >= 0 && piece < std::ssize(cards_), "the GPU exists");
    first_ = piece;
    end_ = first_ + 1;
  }

 private:
  Math math_;
  Duration deadline_ = kUsualDeadline;
  std::vector<std::shared_ptr<const Card>> cards_;
  // The cards in use.
  std::size_t first_ = 0, end_ = 0;
};

}  // namespace
}  // namespace ringfault::cuda

RINGFAULT_PLUGIN_ENTRY ringfault::Backend* ringfault_make_backend(ringfault::Math math) {
  return new ringfault::cuda::CudaBackend(math);
}
