#include "ringfault/train/state/state_file.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

class Weights : public testing::Test {
 protected:
  Weights() {
    const File file = File::create(scratch_.path("w.safetensors"));
    trained_ = run_tiny({"train.checkpoint_dir=" + scratch_.path("checkpoints")}, 1,
                        {.save_weights = true, .weights_file = &file});
  }

  std::string refusal(const std::string& bytes, const std::string& change = "seed=1") {
    return refusal_of([&] {
      tiny_config({"model.weights=" + scratch_.write("x", bytes), change});
    });
  }

  std::string saved_with(const std::string& from, const std::string& to) {
    std::string bytes = scratch_.read("w.safetensors");
    return bytes.replace(bytes.find(from), from.size(), to);
  }

  Scratch scratch_;
  RunResult trained_;
};

TEST_F(Weights, SavedWeightsAndCheckpointsLoadWithTheSameBits) {
  for (const char* name : {"w.safetensors", "checkpoints/step-00000030.safetensors"}) {
    const RunResult loaded = run_tiny(
        {"model.weights=" + scratch_.path(name), "train.learning_rate=0", "train.steps=1"});
    EXPECT_EQ(loaded.final_state.fingerprint, trained_.final_state.fingerprint) << name;
  }
}

TEST_F(Weights, GiveTheSizesThatTheScenarioLeavesOut) {
  Document document = Document::parse("model.weights = 'w.safetensors'", scratch_.path("s.toml"));
  const ModelShape shape = RunConfig::read(document).training.shape;
  EXPECT_THAT(
      (std::vector{shape.layers, shape.width, shape.heads, shape.context, shape.vocabulary}),
      testing::ElementsAre(1, 12, 2, 7, 123));
}

TEST_F(Weights, AFileCutAnywhereIsRefused) {
  const std::string whole = scratch_.read("w.safetensors");
  for (const std::size_t size :
       {std::size_t{4}, std::size_t{100}, whole.size() / 2, whole.size() - 1}) {
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("is cut short")) << size;
  }
}

TEST_F(Weights, AFileThatDoesNotMatchIsRefused) {
  const std::string whole = scratch_.read("w.safetensors");
  EXPECT_THAT(refusal(whole, "model.width=16"), HasSubstr("model.width: is 16, but"));
  EXPECT_THAT(refusal(whole, "model.layers=2"), HasSubstr("model.layers: is 2, but"));
  EXPECT_THAT(refusal(whole, "model.heads=3"), HasSubstr("model.heads: is 3, but"));
  EXPECT_THAT(refusal(whole, "model.context=8"), HasSubstr("has only 7 positions"));
  EXPECT_THAT(refusal(whole + "x"), HasSubstr("bytes after its last tensor"));
  EXPECT_THAT(refusal(saved_with("ln_f.bias", "ln_g.bias")), HasSubstr("no tensor 'ln_f.bias'"));
  EXPECT_THAT(refusal(saved_with("[12,48]", "[48,12]")), HasSubstr("the model needs [12, 48]"));
  EXPECT_THAT(refusal(saved_with("[12,48]", "[12,49]")), HasSubstr("do not fit its shape"));
  EXPECT_THAT(refusal(saved_with("F32", "I32")), HasSubstr("is I32"));
  EXPECT_THAT(refusal(saved_with("dtype", "dtypo")), HasSubstr("damaged header"));
  EXPECT_THAT(refusal("PK\x03\x04 a torch.save file"), HasSubstr("not safetensors"));
}

TEST_F(Weights, ACheckpointWithOneFlippedBitIsNotLoaded) {
  std::string bytes = scratch_.read("checkpoints/step-00000010.safetensors");
  const RunConfig config = tiny_config({});
  LocalMachine local(config);
  Trainer trainer(config.training, local.machine());
  const File sound = File::open(scratch_.write("sound", bytes));
  EXPECT_NO_THROW(load_checkpoint(trainer, &sound));
  bytes[bytes.size() - 8] ^= 1;
  const File damaged = File::open(scratch_.write("damaged", bytes));
  EXPECT_THROW(load_checkpoint(trainer, &damaged), RunError);
}

TEST_F(Weights, AreNeverDeletedAsAnOldCheckpoint) {
  const Changes changes{"model.weights=" + scratch_.path("checkpoints/step-00000030.safetensors"),
                        "train.checkpoint_dir=" + scratch_.path("checkpoints/.")};
  EXPECT_THAT(refusal_of([&] { tiny_config(changes); }), HasSubstr("this run would delete"));
}

TEST_F(Weights, TakeTheirHeadsFromAConfigOrSayWhatIsWrongWithIt) {
  const auto with_config = [&](const char* config) {
    scratch_.write("config.json", config);
    return refusal(saved_with("n_head", "x_head"));
  };
  EXPECT_THAT(with_config(R"({"n_embd": 12.0, "n_head": 3.0})"), HasSubstr("is 2, but"));
  EXPECT_THAT(with_config(R"({"n_embd": 12, "n_head": "3"})"), HasSubstr("n_head must be"));
  EXPECT_THAT(with_config("{\n\"n_embd\": 12,\n}"), HasSubstr("at line 3"));
}

}  // namespace
}  // namespace ringfault::test
