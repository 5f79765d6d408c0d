#include "ringfault/inject/execution_unit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/inject/element_spec.hpp"
#include "ringfault/inject/elements.hpp"

namespace ringfault {
namespace {

constexpr Draw kUnitDraw{.index = 0}, kRowDraw{.index = 1}, kColumnDraw{.index = 2};
// An H100 has this many streaming multiprocessors.
constexpr std::int64_t kUsualUnits = 132;

std::int64_t tiles_along(std::int64_t elements) {
  return (elements + ExecutionUnit::kTile - 1) / ExecutionUnit::kTile;
}

std::int64_t tiles_of(MatrixShape shape) {
  return tiles_along(shape.rows) * tiles_along(shape.columns);
}

struct Tile {
  Tile(MatrixShape shape, std::int64_t number)
      : top(number / tiles_along(shape.columns) * ExecutionUnit::kTile),
        left(number % tiles_along(shape.columns) * ExecutionUnit::kTile),
        rows(std::min(ExecutionUnit::kTile, shape.rows - top)),
        columns(std::min(ExecutionUnit::kTile, shape.columns - left)) {}

  std::int64_t top, left, rows, columns;
};

// The table may hold a value that was drawn earlier for other products.
std::int64_t given_or_drawn(const Table& fault, const char* key, std::int64_t drawn,
                            std::int64_t largest) {
  const std::int64_t written = fault.integer(key, drawn, {0, largest});
  return fault.has(key) ? written : drawn;
}

}  // namespace

ExecutionUnit::ExecutionUnit(const Table& fault, std::vector<MatrixShape> products,
                             RandomStream random) {
  choose_unit(fault, products, random);
  std::erase_if(products, [&](MatrixShape shape) { return !has_tile_in(shape); });
  read_pattern(fault, products, random);
  if (fault.has("min_magnitude")) least_ = fault.number("min_magnitude", 0, {});
  if (fault.has("max_magnitude")) most_ = fault.number("max_magnitude", 0, {});
  if (least_ > most_) fault.fail("max_magnitude", "is below min_magnitude");
}

bool ExecutionUnit::has_tile_in(MatrixShape shape) const {
  return number_ < tiles_of(shape);
}

// A unit that is drawn has a tile in every product.
void ExecutionUnit::choose_unit(const Table& fault, std::span<const MatrixShape> products,
                                RandomStream random) {
  units_ = fault.integer("units", kUsualUnits, {1, 1 << 20});
  const auto [fewest, most] = std::ranges::minmax(products, {}, tiles_of);
  const std::int64_t drawn = random.below(std::min(units_, tiles_of(fewest)), kUnitDraw);
  number_ = given_or_drawn(fault, "unit", drawn, units_ - 1);
  if (number_ >= tiles_of(most)) {
    fault.fail("unit", fmt::format("has no work: the largest of these products has only the tiles "
                                   "0 to {}",
                                   tiles_of(most) - 1));
  }
}

// A place that is drawn lies inside the unit's first tile of every product.
void ExecutionUnit::read_pattern(const Table& fault, std::span<const MatrixShape> products,
                                 RandomStream random) {
  stride_ = fault.integer("stride", 16, {1, kTile});
  run_ = fault.integer("run", std::clamp<std::int64_t>(stride_ / 2, 1, 4), {1, stride_});
  count_ = read_count(fault, true).value_or(kTile);
  std::int64_t rows = stride_, columns = stride_;
  for (const MatrixShape shape : products) {
    rows = std::min(rows, Tile(shape, number_).rows);
    columns = std::min(columns, Tile(shape, number_).columns);
  }
  const std::int64_t drawn =
      random.below(rows, kRowDraw) * kTile + random.below(columns, kColumnDraw);
  first_ = given_or_drawn(fault, "index", drawn, kTile * kTile - 1);
  const auto has_that_place = [&](MatrixShape shape) {
    for (std::int64_t number = number_; number < tiles_of(shape); number += units_) {
      const Tile tile(shape, number);
      if (first_ / kTile < tile.rows && first_ % kTile < tile.columns) return true;
    }
    return false;
  };
  if (std::ranges::none_of(products, has_that_place))
    fault.fail("index",
               "lies outside all of the unit's tiles, which are smaller than 64 x 64 here");
}

void ExecutionUnit::for_each_run(Device& device, MatrixShape shape, Tensor output,
                                 FunctionRef<void(Elements)> strike) const {
  const std::int64_t first_row = first_ / kTile, first_column = first_ % kTile;
  for (std::int64_t number = number_; number < tiles_of(shape); number += units_) {
    const Tile tile(shape, number);
    const std::int64_t rows = std::min(tile.rows, first_row + count_ * stride_);
    const std::int64_t columns = std::min(tile.columns, first_column + count_ * stride_);
    for (std::int64_t row = first_row; row < rows; row += stride_) {
      for (std::int64_t column = first_column; column < columns; column += stride_) {
        const Elements run{(tile.top + row) * shape.columns + tile.left + column,
                           std::min(run_, tile.columns - column)};
        strike_in_range(device, output, run, strike);
      }
    }
  }
}

void ExecutionUnit::strike_in_range(Device& device, Tensor output, Elements run,
                                    FunctionRef<void(Elements)> strike) const {
  if (least_ == 0 && std::isinf(most_)) return strike(run);
  const std::vector<float> values = read_elements(device, output, run);
  for (std::int64_t i = 0; i < run.count; ++i) {
    if (std::abs(values[i]) >= least_ && std::abs(values[i]) <= most_) strike({run.index + i});
  }
}

std::int64_t occasion_of_run(const RandomStream& bits, std::int64_t occasion, Elements run) {
  return static_cast<std::int64_t>(bits.bits({occasion, 1, run.index}) >> 1U);
}

bool read_only_matrix_unit(const Table& fault) {
  return fault.choice("part", "any", {"any", "matrix"}) == 1;
}

}  // namespace ringfault
