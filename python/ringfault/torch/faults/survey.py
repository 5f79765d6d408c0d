"""Finds the places that training reaches, from which a campaign draws."""

from collections.abc import Collection
from functools import partial

import torch

from ringfault.torch.faults import hooks, ranks
from ringfault.torch.faults.module_hooks import Point, Remove, hold, listen
from ringfault.torch.faults.places import Places
from ringfault.torch.faults.products import Product, followed_modules, on_products
from ringfault.torch.faults.saved_input import on_saved_input
from ringfault.torch.faults.strike import bits_of

# By site: a tensor's name, the value of the key `during` or "", and the width of its type.
Reached = dict[str, list[tuple[str, str, int]]]


class Survey:
    """Watches the parameters, and the modules at those `sites`, until `finish`."""

    def __init__(self, places: Places, sites: Collection[str]) -> None:
        self._places = places
        self._found: dict[str, dict[tuple[str, str], int]] = {s: {} for s in places.by_site()}
        self._of_this_pass: set[tuple[str, str]] = set()
        weighted = [n for n, m in places.modules.items() if [*m.parameters(recurse=False)]]
        names = {
            "activation": weighted,
            "backward": weighted,
            "nonlinear": places.nonlinear(),
            "saved": places.blocks(),
        }
        self._names = {site: names[site] if site in sites else [] for site in names}
        self._follows_modules = "unit" in sites and not places.compiled
        trained = [name for name, p in places.parameters.items() if p.requires_grad]
        removes = [hooks.on_gradients(places, trained, partial(self._note, "gradient"))]
        for site in ("activation", "nonlinear"):
            for name in self._names[site]:
                note = partial(self._note_output, site, name)
                removes.append(listen(places.modules[name], Point.OUTPUT, note))
        for name in self._names["backward"]:
            note = partial(self._note, "backward", name)
            removes.append(listen(places.modules[name], Point.INPUT_GRADIENT, note))
        for name in self._names["saved"]:
            removes.append(on_saved_input(places, name, partial(self._note, "saved", name)))
        if "unit" in sites:
            removes.append(on_products(places, self._note_product, self._follows_modules))
        self.stop = hooks.together(removes)

    def hold_hooks(self) -> Remove:
        """Keeps every hook that a trial may use, so that all runs have the same graph and bits."""
        places, names = self._places, self._names
        outputs = names["activation"] + names["nonlinear"]
        whole = [*places.stages, *(places.outermost[name] for name in names["saved"])]
        whole += followed_modules(places).values() if self._follows_modules else ()
        return hooks.together(
            [hold(places.modules[name], Point.OUTPUT) for name in outputs]
            + [hold(places.modules[name], Point.INPUT_GRADIENT) for name in names["backward"]]
            + [hold(module, point) for module in whole for point in (Point.ENTRY, Point.EXIT)]
        )

    def finish(self) -> Reached:
        """Returns what every rank reaches, since a fault's rank is drawn apart from its tensor."""
        places = self._places
        for name, parameter in places.parameters.items():
            self._note("weight", name, parameter)
            if (name, "") in self._found["gradient"]:
                self._note("reduced", name, parameter)
            for state in places.states_of(name).values():
                self._note("optimizer", name, state)
        everywhere = ranks.gather(self._found)
        order = {name: i for i, name in enumerate([*places.modules, *places.parameters])}
        reached: Reached = {}
        for site, found in everywhere[0].items():
            common = [key for key in found if all(key in other[site] for other in everywhere)]
            reached[site] = []
            for name, role in sorted(common, key=lambda key: order.get(key[0], len(order))):
                has_one_output = site != "unit" and (name, "recomputed") not in found
                reached[site].append((name, "" if has_one_output else role, found[name, role]))
        return reached

    def _note(self, site: str, name: str, tensor: torch.Tensor | None, role: str = "") -> None:
        if tensor is not None and (bits := bits_of(tensor)):
            self._found[site][name, role] = bits

    def _note_output(self, site: str, name: str, tensor: torch.Tensor) -> None:
        self._note(site, name, tensor, hooks.forward_role())

    def _note_product(self, product: Product) -> None:
        if product.number == 0:
            self._of_this_pass.clear()
        # A fault that fires once reaches only a module's first product by the module's name.
        if product.module and (product.module, product.role) not in self._of_this_pass:
            self._of_this_pass.add((product.module, product.role))
            self._note("unit", product.module, product.parts[0], product.role)
        else:
            self._note("unit", f"product.{product.number}", product.parts[0])
