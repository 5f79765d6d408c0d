#include "support/program.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

TEST(BadInput, GetsStatusTwoWithFileLineAndCause) {
  const Scratch scratch;
  scratch.write("empty.txt", "");
  scratch.write("cut.safetensors", std::string("\x40\0\0\0\0\0\0\0{\"wte", 13));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[train]\nstepz = 3", "did you mean 'steps'?"},
      {"[checks]\nreplya = {}", "did you mean 'replay'?"},
      {"[checks]\nreplay = { every = 0 }", "must be 1 or more"},
      {"[[faults]]\nrank = 4", "there is no rank 4"},
      {"[[faults]]\nrank = -1", "out of range"},
      {"[[faults]]\nbit = 32", "there is no bit 32"},
      {"model.precision = 'bf16'\nfaults = [{site = 'activation', bit = 16}]",
       "there is no bit 16"},
      {"[[faults]]\nbits = [3, 3]", "names bit 3 twice"},
      {"[[faults]]\nsite = 'gradeint'", "did you mean \"gradient\"?"},
      {"[[faults]]\ntensor = 'h.0.mlp.c_fc.wieght'", "did you mean \"h.0.mlp.c_fc.weight\"?"},
      {"[[faults]]\nindex = 64\ntensor = 'ln_f.bias'", "has elements 0 to 63"},
      {"[[faults]]\ncount = 1000000", "no tensor at this site is that large"},
      {"[[faults]]\nprobability = 0.5", "needs lifetime = \"intermittent\""},
      {"[[faults]]\nbit = 3\nkind = 'zero'", "has no meaning for kind"},
      {"[[faults]]\nvalue = 1e39\nkind = 'set'", "too large"},
      {"\n[faults]", "each headed [[faults]]"},
      {"[data]\npath = 'empty.txt'", "empty.txt: is empty"},
      {"[data]\npath = 'absent.txt'", "absent.txt: cannot open: No such file"},
      {"[data]\npath = '.'", "is a folder"},
      {"[model]\nweights = 'cut.safetensors'", "cut.safetensors: is cut short"},
      {"[model]\nheads = 5", "does not divide into 5 heads"},
      {"[model]\nwidth = 1000000\nlayers = 1000", "too big for memory"},
      {"[model]\ncontext = 130000\nlayers = 100", "too big for memory"},
      {"[model]\ncontext = 1000000", "built-in text has 262,144 tokens"},
      {"[cluster]\nnodes = 1000000\ngpus_per_node = 1000", "too big for memory"},
      {"[train]\nlearning_rate = nan", "expected a finite number"},
      {"[train]\nbucket_size = 1024", "a size with a unit"},
      {"[expect]\nblamed_nodes = [9]", "out of range"},
      {"[expect]\ndamage = 'nome'", "did you mean \"none\"?"}};
  for (const auto& [scenario, cause] : cases) {
    SCOPED_TRACE(scenario);
    const Outcome outcome = run_program(
        {"run", scratch.write("s.toml", scenario), "--json", "--out", scratch.path("r.h5")});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("s.toml:2: "), HasSubstr(cause)));
  }
  EXPECT_THAT(scratch.names(), testing::ElementsAre("cut.safetensors", "empty.txt", "s.toml"));
}

TEST(BadInput, OnTheCommandLineGetsStatusTwo) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "Usage:"},
      {{"rnu"}, "did you mean 'run'?"},
      {{"run"}, "expected one scenario file"},
      {{"run", "absent.toml"}, "absent.toml: cannot open"},
      {{"run", "/dev/null", "--jsno"}, "did you mean '--json'?"},
      {{"run", "/dev/null", "--threads", "0"}, "--threads must be a whole number from 1 to"},
      {{"link"}, "'link' must be followed by fec, doctor or watch"},
      {{"plan", "llama3", "--max-cost", "2%"}, "write 0.01 for 1%"},
      {{"plan", "llama3", "--step-time", "5"}, "--step-time must be a time with a unit"},
      {{"thresholds", "r.h5", "--step-time", "0s"}, "--step-time must be above 0"},
      {{"thresholds", "r.h5", "--gpus", "1.5"}, "--gpus must be a whole number"},
      {{"selftest", "--duration", "5"}, "--duration must be a time with a unit"},
      {{"selftest", "--device", "gpu"}, "--device must be cuda, cpu or cuda-emulated"},
      {{"run", "/dev/null", "--set", "train.stpes=1"}, "--set train.stpes=1: unknown key"},
      {{"run", "/dev/null", "--set", "a\x1b=1"}, "a\\x1b"},
      {{"run", "/dev/null", "--out", "/absent/r.h5"}, "/absent/r.h5: cannot create"},
      {{"run", "/dev/null", "--out", "r", "--save-weights", "./r"}, "name the same file"}};
  for (const auto& [words, cause] : cases) {
    const Outcome outcome = run_program(words);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace ringfault::test
