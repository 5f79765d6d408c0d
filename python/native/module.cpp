#include <dlfcn.h>

#include <filesystem>

#include "ringfault/core/plugin.hpp"
#include "ringfault/python/native/borrowed.hpp"

namespace ringfault::python {
namespace {

void look_for_plugins_beside_the_module() {
  Dl_info module{};
  if (dladdr(reinterpret_cast<void*>(&look_for_plugins_beside_the_module), &module) == 0) return;
  set_plugin_folder(
      std::filesystem::weakly_canonical(module.dli_fname).replace_filename("plugins"));
}

void add_part(nb::module_& module, const char* name, void (*bind)(nb::module_&)) {
  nb::module_ part = module.def_submodule(name);
  bind(part);
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_native, module) {
  // Devices and guards live until the process ends.
  nb::set_leak_warnings(false);
  look_for_plugins_beside_the_module();
  module.attr("version") = RINGFAULT_VERSION;
  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  const nb::exception<RunError> run_error(module, "RunError", PyExc_RuntimeError);
  add_part(module, "guard", bind_guard);
  add_part(module, "kernels", bind_kernels);
  add_part(module, "faults", bind_faults);
}

}  // namespace ringfault::python
