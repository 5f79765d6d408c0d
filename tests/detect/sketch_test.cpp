#include <gmock/gmock.h>

#include "support/synthetic_gradients.hpp"

namespace ringfault::test {
namespace {

// A fault that moves an element by this many root mean squares is material.
constexpr double kMaterialShift = 0.25;

TEST(Sketches, ReduceSeesOneElementAtSevenBillionElementsAndAThousandRanks) {
  SyntheticGradients synthetic(7'000'000'000);
  const Sensitivity found = synthetic.reduce(synthetic.shape().segments - 2, 1024,
                                             Gradients::independent, Additions::fp32, true);
  EXPECT_LT(found.clean_score, 0.1);
  // A rank's own gradient has 32 times the root mean square of the mean.
  EXPECT_LT(found.smallest_seen / 32, kMaterialShift / 3);
}

TEST(Sketches, SeeAsMuchInALargeGradientAsInOneOfAHundredMillionElements) {
  EXPECT_EQ(SketchShape(405'000'000'000).segment_length(),
            SketchShape(100'000'000).segment_length());
  const Sensitivity found = SyntheticGradients(100'000'000).replay(3e-7, 1e-5, 1);
  EXPECT_LT(found.clean_score, 0.1);
  EXPECT_LT(found.smallest_seen, kMaterialShift / 4);
}

TEST(Sketches, ReduceRaisesNoAlarmWhereAllRoundingsAreAlike) {
  SyntheticGradients synthetic(64 * 256);
  for (const Additions additions :
       {Additions::fp32, Additions::fp32_toward_zero, Additions::bf16}) {
    for (const Gradients gradients :
         {Gradients::independent, Gradients::identical, Gradients::constant, Gradients::opposed}) {
      for (const int ranks : {2, 8, 128, 1024}) {
        for (std::int64_t segment = 0; segment < 4; ++segment) {
          EXPECT_LT(synthetic.reduce(segment, ranks, gradients, additions, false).clean_score, 1)
              << ranks << " ranks, gradients " << static_cast<int>(gradients) << ", additions "
              << static_cast<int>(additions);
        }
      }
    }
  }
}

TEST(Sketches, AnErrorThatCancelsInTheSumShowsInTheNorm) {
  const Sketch own{{{.sum = 1, .norm = 10}}}, wrong{{{.sum = 1, .norm = 40}}};
  EXPECT_DOUBLE_EQ(own.distance_to(wrong), 0.75);
  SketchTotal total;
  total.start_with(own);
  EXPECT_EQ(total.error_of(own, 1, SketchShape(1)), 0);
  EXPECT_GT(total.error_of(wrong, 1, SketchShape(1)), 1);
}

TEST(Sketches, ANearlyEmptySegmentIsHeldToTheSizeOfItsNeighbours) {
  Sketch own{std::vector<Sketch::Segment>(6400, {.sum = 0, .norm = 1})};
  Sketch repeat = own;
  own.segments[7].norm = 0;
  repeat.segments[7].norm = 1e-6;
  EXPECT_NEAR(own.distance_to(repeat), 1e-6, 1e-8);
  repeat.segments[7].sum = NAN;
  EXPECT_EQ(own.distance_to(repeat), HUGE_VAL);
}

TEST(Sketches, HaveTheNormAndIndependentSigns) {
  DeviceMemory memory(open_backend(BackendKind::cpu)->open({}));
  const std::vector<float> ones(64 * 8192, 1);
  const Tensor tensor = memory.allocate(DType::f32, std::ssize(ones));
  memory.device().upload(tensor, std::as_bytes(std::span(ones)));
  Sketcher sketcher(memory, SketchShape(tensor.count));
  double squares = 0;
  for (std::int64_t part = 0; part < 16; ++part) {
    for (const auto [sum, norm] :
         sketcher(memory.device(), tensor, Sketch::Signs::random, part * tensor.count).segments) {
      EXPECT_FLOAT_EQ(norm, std::sqrt(8192.0F));
      squares += sum * sum / 8192;
    }
  }
  // A chi-squared variable with 1,024 degrees of freedom has a standard deviation of 45.
  EXPECT_NEAR(squares, 1024, 150);
}

}  // namespace
}  // namespace ringfault::test
