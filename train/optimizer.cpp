#include "ringfault/train/optimizer.hpp"

#include <array>

namespace ringfault {
namespace {

struct RuleRow {
  const char* name;
  UpdateRule (*read)(const Table&);
};

template <class... Rules>
constexpr auto rows_of(std::type_identity<std::variant<Rules...>> /*table*/) {
  return std::array{
      RuleRow{Rules::kName, [](const Table& train) { return UpdateRule(Rules::read(train)); }}...};
}

constexpr auto kRuleRows = rows_of(std::type_identity<UpdateRule>());

}  // namespace

Optimizer::Optimizer(const Table& train, Step steps)
    : rule(train.row("optimizer", "adamw", kRuleRows).read(train)),
      schedule(train, steps),
      clip_norm(train.number("clip_norm", 1.0, {})),
      clip_value(rules::read_float(train, "clip_value", 0, {0, 1e38})),
      skip_nonfinite(train.boolean("skip_nonfinite", false)) {}

std::string Optimizer::name() const {
  return kRuleRows[rule.index()].name;
}

std::vector<std::string> Optimizer::state_names() const {
  return std::visit(
      []<class Rule>(const Rule&) {
        return std::vector<std::string>(Rule::kStates.begin(), Rule::kStates.end());
      },
      rule);
}

}  // namespace ringfault
