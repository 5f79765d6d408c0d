"""What the workers have imported before they are forked."""

import gc
import importlib

for name in (
    "torch.distributed.run",
    "torch.distributed.checkpoint.state_dict",
    "torch.distributed.fsdp",
    "transformers.trainer",
    "tiny_llama",
    "ringfault.torch.faults.drill",
    "ringfault.torch.lightning",
    "ringfault.torch.transformers",
):
    importlib.import_module(name)
# A collection in a worker would otherwise copy every page that holds one of these objects.
gc.freeze()
