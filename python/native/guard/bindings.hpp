#pragma once

// Every file must see the same conversions.
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ringfault/detect/vote/sketch.hpp"
#include "ringfault/python/native/borrowed.hpp"

namespace ringfault::python {

// A sketch travels between ranks as its bytes. None at all stand for zeros.
Sketch sketch_from(const nb::bytes& bytes);

void bind_guard_settings(nb::module_& module);
void bind_scorer(nb::module_& module);
void bind_operands(nb::module_& module);
void bind_responder(nb::module_& module);
void bind_risk(nb::module_& module);
void bind_tensor_stats(nb::module_& module);
void bind_teardown(nb::module_& module);

}  // namespace ringfault::python
