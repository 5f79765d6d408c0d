#pragma once

#include <cstdint>

#include "ringfault/core/portable.hpp"

namespace ringfault {

// How op::SketchList cuts one tensor into pieces and rows, which are both numbered from 0 within
// the tensor. The first piece ends where its segment does, so its last row can be short.
class SketchRows {
 public:
  struct Range {
    std::int64_t first, end;
  };

  RINGFAULT_PORTABLE SketchRows(std::int64_t position, std::int64_t count, std::int64_t width,
                                std::int64_t rows_per_segment)
      : count_(count),
        width_(width),
        rows_per_segment_(rows_per_segment),
        first_segment_(position / (width * rows_per_segment)),
        head_(least(count, (first_segment_ + 1) * width * rows_per_segment - position)),
        head_rows_(rows_in(head_)) {}

  RINGFAULT_PORTABLE std::int64_t first_segment() const { return first_segment_; }
  RINGFAULT_PORTABLE std::int64_t rows() const { return head_rows_ + rows_in(count_ - head_); }

  // The range is empty for a piece past the tensor's end.
  RINGFAULT_PORTABLE Range rows_of(std::int64_t piece) const {
    const std::int64_t end = head_rows_ + piece * rows_per_segment_;
    return {piece == 0 ? 0 : least(end - rows_per_segment_, rows()), least(end, rows())};
  }

  RINGFAULT_PORTABLE Range elements_of(std::int64_t row) const {
    if (row < head_rows_) return {row * width_, least((row + 1) * width_, head_)};
    const std::int64_t first = head_ + (row - head_rows_) * width_;
    return {first, least(first + width_, count_)};
  }

 private:
  RINGFAULT_PORTABLE static std::int64_t least(std::int64_t a, std::int64_t b) {
    return a < b ? a : b;
  }
  RINGFAULT_PORTABLE std::int64_t rows_in(std::int64_t elements) const {
    return (elements + width_ - 1) / width_;
  }

  std::int64_t count_, width_, rows_per_segment_, first_segment_;
  // The elements and the rows of the first piece.
  std::int64_t head_, head_rows_;
};

}  // namespace ringfault
