#pragma once

#include "ringfault/detect/catalog/check_definition.hpp"
#include "ringfault/sim/scan_rates.hpp"
#include "ringfault/sim/workload.hpp"

namespace ringfault::sim {

// What each GPU does to take one measurement in one step.
struct Price {
  MeasurementSet of;
  // The bytes that it scans at each of the two ScanRates, and the bytes that it tells all ranks.
  double summarized = 0, fingerprinted = 0, gathered = 0;
  // What it computes besides, if it takes every operation. A sample takes its share of this.
  Duration compute{0};
  // The bytes that it sends to another node, and the bytes that all ranks add up.
  double sent = 0, added_up = 0;
  // If `compute` is only an assumed share of the compute time, that share.
  double assumed_share = 0;
  // How many operations a sample chooses from, or 0 if that is unknown.
  double operations = 0;
  // The bytes of gradients that it fingerprints. A sample takes its share of these too.
  double sealed = 0;
};

// Those of ringfault's own trainer or, if `gpu` is not null, those of the PyTorch guard.
std::vector<Price> read_prices(const Table& sim, const Workload& workload, const GpuPreset* gpu,
                               const ScanRates& rates);

// Adds what a guard with no limit on its budget does for each sum of two micro-batches' gradients.
void price_sums_of_gradients(const Workload& workload, std::vector<Price>& prices);

// Why the PyTorch guard cannot run the check in this job's layout; empty if it can.
std::string guard_obstacle(const CheckSettings& check, const Workload& workload);

}  // namespace ringfault::sim
