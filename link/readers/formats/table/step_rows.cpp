#include "ringfault/link/readers/formats/table/row.hpp"

namespace ringfault::readers {

bool add_step_row(Row& row, std::optional<Stamp> stamp) {
  const Columns& columns = row.columns;
  StepLog::Entry entry;
  StepRecord& record = entry.record;
  record.step = row.index(Role::step, 1e15);
  if (columns.has(Role::step) && !record.step) {
    // As in a row of units that are not known.
    for (const Role role : {Role::seconds, Role::milliseconds}) {
      if (says_unknown(row[Role::step]) && !row[role].empty() && !says_unknown(row[role]))
        row.scan.pass_over("the row has a step time, but no step");
    }
    return false;
  }
  record.seconds = row.seconds(Role::seconds, Role::milliseconds);
  record.loss = row.number(Role::loss);
  record.grad_norm = row.number(Role::grad_norm);
  // No step takes years: this is when it ended.
  if (const auto end = Calendar::of_number(record.seconds.value_or(0));
      end && end->clock == Clock::utc) {
    record.seconds.reset();
    if (!stamp) stamp = end;
  }
  if (stamp) {
    entry.clock = stamp->clock;
    record.end_time = stamp->time;
  }
  const auto compute_seconds = row.seconds(Role::compute_seconds, Role::compute_milliseconds);
  if (!record.seconds && !record.loss && !record.grad_norm && !stamp && !compute_seconds)
    return false;

  StepLog& log = row.scan.steps;
  const bool has_lengths = columns.has(Role::seconds) || columns.has(Role::milliseconds);
  if (has_lengths) {
    const int column = columns[columns.has(Role::seconds) ? Role::seconds : Role::milliseconds];
    if (is_one_of(columns.keys[column],
                  "seconds sec secs duration duration_s duration_ms time_ms milliseconds ms"))
      log.doubt_lengths();
  } else if (stamp && !columns.of_ports && columns.keys[columns[Role::time]] != "end_time") {
    log.doubt_times();
  }
  const bool repeats = columns.has(Role::rank) || columns.has(Role::port) ||
                       columns.has(Role::host) || columns.has(Role::device);
  log.add(entry, row[Role::run], repeats ? StepLog::Order::repeated : StepLog::Order::tabled);
  if (const auto rank = row.index(Role::rank, 1e9); rank && record.step) {
    log.add({*record.step, static_cast<int>(*rank), record.seconds, compute_seconds,
             row.seconds(Role::wait_seconds, Role::wait_milliseconds),
             static_cast<int>(row.index(Role::stage, 1e9).value_or(-1))},
            row[Role::run]);
  }
  return true;
}

}  // namespace ringfault::readers
