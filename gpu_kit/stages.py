"""The kit's stages, the most important first. A new stage is one row.

The budgets of a part and of `versions` add up to at most 530 s, which leaves 10 s of nine minutes
to start and to write the results. A test holds them to that. When a part is full, start another.

A C++ test joins the kit if it is in the library `ringfault_cuda_tests` and its name ends in `/gpu`,
or in `/emulator` for the rehearsal. A Python test joins it if it takes the fixture `device`, and a
stage names its file.
"""

from gpu_kit.burn_in import burn_in, drills
from gpu_kit.program import bad_gpu, benchmark, selftest
from gpu_kit.stage import Stage
from gpu_kit.suites import gtests, pytests
from gpu_kit.versions import versions

# Each of these starts four processes on the GPU. The other tests of RealNccl need a part to
# themselves, and the one on Shakespeare's text needs a file that the kit does not have.
_FIRST_NCCL_TESTS = (
    "RealNccl.TheRing*:RealNccl.ASpare*:RealNccl.ItsOwnAllReduce*:RealNccl.AKilledRank*:"
    "RealNccl.TheSitesNetworkPlugin*:RealNccl.AFlipInAVendors*:RealNccl.ThePluginKeepsInjecting*"
)
_NCCL = gtests(_FIRST_NCCL_TESTS, names_device=True)
_OTHER_NCCL = gtests(f"RealNccl.*:-{_FIRST_NCCL_TESTS}:*Shakespeare*", names_device=True)
_TENSORS = pytests("gpu/test_cuda_tensors.py", "plugin/test_kernels.py", "plugin/test_injector.py")
_OPERATIONS = "On/Cuda.EveryOperation*/{device}"

# Every run starts with this stage, which counts the GPUs and finds the libraries.
VERSIONS = Stage("versions", 30, versions, "the driver, the GPUs, NCCL, cuBLAS and PyTorch")

PARTS = {
    "main": [
        Stage("selftest", 40, selftest, "the operations, load and NCCL", for_each_gpu=True),
        Stage("cuda", 30, gtests("*/{device}"), "the C++ tests of the kernels"),
        Stage("bad-gpu", 20, bad_gpu, "a fault and its recovery end on the CPU's bits"),
        Stage("nccl", 115, _NCCL, "four ranks over NCCL, with faults"),
        Stage("tensors", 25, _TENSORS, "the kernels and the injector on PyTorch's tensors"),
        Stage("ddp", 45, pytests("gpu/test_ddp.py"), "the guard in DDP jobs of three ranks"),
        Stage("net-plugin", 35, pytests("gpu/test_net_plugin.py"), "link faults in a plain job"),
        Stage("teardown", 30, pytests("gpu/test_graph_teardown.py"), "the teardown watchdog"),
        Stage("bandwidth", 10, benchmark("bandwidth"), "speed of the checks' two passes"),
        Stage("sgemm", 15, benchmark("sgemm"), "speed of the exact matrix product"),
        Stage("sums", 10, benchmark("sums"), "speed of a product's checksums, and of column sums"),
        Stage("gpt2", 45, benchmark("gpt2"), "speed of a GPT-2 124M step, at two vocabularies"),
        Stage("guard-cost", 25, benchmark("guard"), "what the guard adds to a Llama's step"),
        Stage("inductor", 55, pytests("gpu/test_inductor.py"), "the guard in a compiled job"),
    ],
    "burn": [
        Stage("burn-in", 220, burn_in, "two minutes of full load on all GPUs at once"),
        Stage("drills", 280, drills, "the burn-in names a unit that is made to err"),
    ],
    "pytorch": [
        Stage(
            "layouts", 440, pytests("gpu/test_gpu_layouts.py"), "the guard in each parallel layout"
        ),
        Stage("step-times", 60, pytests("gpu/test_gpu_step_times.py"), "a slow rank's times"),
    ],
    "more": [
        Stage("nccl-more", 500, _OTHER_NCCL, "the other tests of NCCL and of the plug-in"),
    ],
    "sanitizer": [
        Stage("memcheck", 200, gtests(_OPERATIONS, sanitizer="memcheck"), "overruns in kernels"),
        Stage("racecheck", 300, gtests(_OPERATIONS, sanitizer="racecheck"), "races in kernels"),
    ],
}
