"""Which products a bad execution unit has a tile in."""

import torch

from ringfault._native import InputError
from ringfault._native import faults as native
from ringfault.torch import _compat
from ringfault.torch.faults import hooks
from ringfault.torch.faults.places import Places
from ringfault.torch.faults.products import Product

_ROLES = 4


class BadUnit:
    """The filter of one fault at the site `unit`. It draws the unit at the first product."""

    def __init__(self, fault: native.Fault, places: Places) -> None:
        assert fault.unit is not None
        self._fault, self._unit, self._places = fault, fault.unit, places
        self._modules = None if self._unit.modules is None else set(self._unit.modules)
        self._roles = set(fault.during) if len(fault.during) < _ROLES else None
        self.needs_modules = self._modules is not None or self._roles is not None
        self._is_chosen = self._has_met_matrix_unit = False
        if self.needs_modules and places.compiled:
            raise InputError(
                f"{fault.where('during' if self._modules is None else 'tensor')}: torch.compile "
                'hides which module and pass a product belongs to; tensor = "product.0" is the '
                "first product of each pass, and so on"
            )

    def refuse_cuda_graphs(self) -> None:
        device = self._places.device
        if device.type == "cuda" and _compat.inductor_has_cuda_graphs(device):
            raise InputError(f"{self._fault.where('site')}: CUDA graphs hide the site unit")

    def works_on(self, product: Product) -> bool:
        if not self._runs_on_the_bad_part(product) or not self._is_named(product):
            return False
        if not self._is_chosen:
            self._unit.choose([product.shape, *self._other_shapes(product.tokens)])
            self._is_chosen = True
        return self._unit.has_tile_in(product.shape)

    def _is_named(self, product: Product) -> bool:
        return (
            self._unit.product in (None, product.number)
            and (self._modules is None or product.module in self._modules)
            and (self._roles is None or product.role in self._roles)
        )

    def _runs_on_the_bad_part(self, product: Product) -> bool:
        if not self._unit.only_matrix_unit:
            return True
        output = product.parts[0]
        is_tf32 = output.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
        if output.element_size() == 2 or is_tf32:
            self._has_met_matrix_unit = True
            return True
        if hooks.in_backward() and not self._has_met_matrix_unit:
            raise InputError(
                f"{self._fault.where('part')}: this model's fp32 products run on the vector "
                "units; the matrix unit needs bf16, fp16 or TF32"
            )
        return False

    def _other_shapes(self, tokens: int) -> list[tuple[int, int]]:
        """The shapes of the fault's products that have not run yet, as the weights imply them."""
        names = self._places.modules.keys() if self._modules is None else self._modules
        roles = self._fault.during
        if self._unit.product is not None or len(names) == len(roles) == 1:
            return []
        shapes = []
        for name in names:
            for *_, rows, columns in self._places.matrix_shapes(name):
                if "weight_gradient" in roles:
                    shapes.append((rows, columns))
                if roles != ["weight_gradient"]:
                    shapes += [(tokens, rows), (tokens, columns)]
        return shapes
