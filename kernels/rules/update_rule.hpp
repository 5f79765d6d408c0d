#pragma once

#include <variant>

#include "ringfault/kernels/rules/adadelta.hpp"
#include "ringfault/kernels/rules/adagrad.hpp"
#include "ringfault/kernels/rules/adam.hpp"
#include "ringfault/kernels/rules/adamax.hpp"
#include "ringfault/kernels/rules/adamw.hpp"
#include "ringfault/kernels/rules/amsgrad.hpp"
#include "ringfault/kernels/rules/ftrl.hpp"
#include "ringfault/kernels/rules/gradient_descent.hpp"
#include "ringfault/kernels/rules/lion.hpp"
#include "ringfault/kernels/rules/momentum.hpp"
#include "ringfault/kernels/rules/nadam.hpp"
#include "ringfault/kernels/rules/proximal_gd.hpp"
#include "ringfault/kernels/rules/rmsprop.hpp"

namespace ringfault {

// The table of optimizers. A rule has kName; kStates, the names of its state per weight; read(),
// for its scenario keys; and factors(), which gives the Factors of one update. Factors::apply() is
// the rule for one element, and every back end compiles it. Names and defaults are PyTorch's, where
// it has the rule.
using UpdateRule =
    std::variant<rules::AdamW, rules::Adam, rules::Sgd, rules::Momentum, rules::RmsProp,
                 rules::Adagrad, rules::AdaDelta, rules::AdaMax, rules::AmsGrad, rules::Lion,
                 rules::Nadam, rules::Ftrl, rules::ProximalGd, rules::MinibatchGd, rules::Gd>;

inline constexpr std::size_t kMostOptimizerStates = 3;

}  // namespace ringfault
