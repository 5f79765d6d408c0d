#include "ringfault/core/parallel_dims.hpp"

#include <fmt/format.h>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

void read_sharding(const Table& parallel, ParallelDims& dims) {
  dims.sharding = static_cast<ParallelDims::Sharding>(
      parallel.choice("sharding", "none", {"none", "optimizer", "full"}));
  if (dims.sharding == ParallelDims::Sharding::none) {
    parallel.forbid("shards", R"(needs sharding = "optimizer" or "full")");
    return;
  }
  dims.shards = static_cast<int>(parallel.integer("shards", dims.copies(), {1, dims.copies()}));
  if (dims.copies() % dims.shards != 0) {
    parallel.fail("shards", fmt::format("must divide the {} that hold one part of the model",
                                        counted(dims.copies(), "rank")));
  }
}

}  // namespace

ParallelDims ParallelDims::read(const Table& root, int ranks) {
  ParallelDims dims{.data = ranks};
  if (!root.has("parallel")) return dims;
  const Table parallel = root.table("parallel");
  const auto take = [&](const char* key) {
    const auto size = static_cast<int>(parallel.integer(key, 1, {1, ranks}));
    if (dims.data % size != 0) {
      parallel.fail(key, fmt::format("{} does not divide the {}{}", size,
                                     counted(dims.data, dims.data == ranks ? "rank" : "group"),
                                     dims.data == ranks ? "" : " that the other sizes leave"));
    }
    dims.data /= size;
    return size;
  };
  dims.tensor = take("tensor");
  dims.context = take("context");
  dims.pipeline = take("pipeline");
  if (parallel.has("data") && parallel.integer("data", 1, {1}) != dims.data) {
    parallel.fail("data",
                  fmt::format("must be {}, which is what the other parallel sizes leave of {}",
                              dims.data, counted(ranks, "rank")));
  }
  dims.virtual_stages = static_cast<int>(parallel.integer("virtual_stages", 1, {1, 1024}));
  if (dims.virtual_stages > 1 && dims.pipeline == 1)
    parallel.fail("virtual_stages", "needs a pipeline of 2 stages or more");
  read_sharding(parallel, dims);
  dims.sequence = parallel.boolean("sequence", false);
  dims.overlap = parallel.boolean("overlap", true);
  dims.tensor_overlap = parallel.boolean("tensor_overlap", false);
  return dims;
}

std::string ParallelDims::description() const {
  std::string text;
  if (tensor > 1) text += fmt::format("tensor {} x ", tensor);
  if (context > 1) text += fmt::format("context {} x ", context);
  if (pipeline > 1) text += fmt::format("pipeline {} x ", pipeline);
  text += fmt::format("data {}", data);
  if (virtual_stages > 1) text += fmt::format(", {} virtual stages", virtual_stages);
  if (shards == 1) return text;
  return text + fmt::format(", {} in {} shards",
                            sharding == Sharding::full ? "weights" : "optimizer", shards);
}

}  // namespace ringfault
