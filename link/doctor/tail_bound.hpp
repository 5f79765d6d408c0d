#pragma once

#include "ringfault/link/doctor/track.hpp"

namespace ringfault::doctor {

// Chernoff's bound on the chance that the sum of x[i] y[i], both centred, reaches `sum` if each y
// is drawn from all of them. It knows that two spikes meet by chance once in n, and not once in
// e^(n/2). Neither track may be flat.
double chance_of_products(double sum, const Track& x, const Track& y);

}  // namespace ringfault::doctor
