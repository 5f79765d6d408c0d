# A thin layer over CMakePresets.json. Every target first installs what it lacks, and says so.
VENV ?= .venv
PYTHON = $(VENV)/bin/python
JOBS ?= $(shell nproc)
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
FUZZ_SECONDS ?= 60
# The GPU kit's module needs Python 3.12, whichever Python $(VENV) has.
KIT_VENV ?= build/kit-python
# The Python that `make wheel` builds for. With 3.12 or later, the wheel also suits all later ones.
WHEEL_PYTHON ?= python3
NCCL = build/nccl/nvidia/nccl/lib/libnccl.so.2
# Each core has a test, so further threads would only spin. Bytecode saves seconds in each process.
PYTEST_ENV = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=

.PHONY: all demo install deb wheel test test-all sanitize sanitize-build tsan tsan-build tsan-all fuzz
.PHONY: lint format bench bench-gpu bundle gpu-kit gpu-kit-rehearsal clean configure extension mpi python
.NOTPARALLEL:

all: configure
	cmake --build --preset release --target ringfault

demo: all
	build/ringfault run bad-gpu

install: all
	cmake --install build --prefix $(PREFIX) >build/install.log
	@echo "Installed $(PREFIX)/bin/ringfault"

deb: all
	@scripts/install-packages deb
	cd build && cpack

# The wheel is compiled from a source archive in a temporary folder. With the compiler and the folder
# name of the release preset, ccache has the objects that `make` has built.
wheel:
	@scripts/install-packages build
	@scripts/install-wheel-tools $(WHEEL_PYTHON)
	rm -rf build/wheel
	CXX=$${CXX:-c++} CMAKE_ARGS="$(CMAKE_FLAGS)" SKBUILD_BUILD_DIR=build \
	  build/wheel-tools/bin/python -m build --outdir build/wheel
	scripts/repair-wheel build/wheel/*.whl dist

test: configure
	cmake --build --preset release
	ctest --preset release -j $(JOBS)

# The module of ringfault.torch, for PYTHONPATH=python.
extension: python configure
	cmake --build --preset release --target ringfault_python

test-all: mpi python $(NCCL) test extension
	@scripts/install-packages browser
	@scripts/install-packages prometheus
	@scripts/install-cluster-tools build/cluster-tools
	@scripts/install-wheel-tools $(WHEEL_PYTHON)
	$(PYTEST_ENV) $(PYTHON) -m pytest --numprocesses $(JOBS) --dist loadfile --durations 10

sanitize-build: configure
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build --preset sanitize --target ringfault ringfault_tests selftest_tests -j $(JOBS)

sanitize: $(NCCL) sanitize-build
	ctest --preset sanitize -j $(JOBS)

tsan-build: configure
	cmake --preset tsan $(CMAKE_FLAGS)
	cmake --build build/tsan --target thread_tests -j $(JOBS)

tsan: tsan-build
	ctest --preset tsan -j $(JOBS)

tsan-all: tsan-build
	cmake --build build/tsan --target ringfault ringfault_tests selftest_tests -j $(JOBS)
	ctest --preset tsan-all -j $(JOBS)

fuzz: configure
	@scripts/install-packages fuzz
	cmake --preset fuzz
	cmake --build build/fuzz --target ringfault_fuzzer -j $(JOBS)
	scripts/fuzz $(FUZZ_SECONDS)

lint: mpi python configure
	scripts/lint $(VENV)

format: python
	scripts/lint $(VENV) --fix

bench: extension
	cmake --build --preset release --target ringfault fingerprint_bench nccl_plugin_bench product_check_bench sketch_bench
	build/bench/product_check_bench
	$(PYTHON) bench/own_pass.py
	build/ringfault campaign field
	build/bench/nccl_plugin_bench
	build/bench/sketch_bench
	$(PYTHON) bench/main.py
	$(PYTHON) bench/campaign.py
	$(PYTHON) bench/recovery.py
	$(PYTHON) bench/simulator.py
	$(PYTHON) bench/step_times.py
	$(PYTHON) bench/collectives.py
	$(PYTHON) bench/growth.py
	$(PYTHON) bench/link_doctor.py
	$(PYTHON) bench/link_reading.py
	PYTHONPATH=python $(PYTHON) bench/torch_fingerprint.py
	PYTHONPATH=python $(PYTHON) bench/torch_scale.py
	PYTHONPATH=python $(PYTHON) bench/torch_attached.py
	PYTHONPATH=python $(PYTHON) -m torch.distributed.run --standalone --nproc-per-node=2 bench/torch_guard.py
	PYTHONPATH=python $(PYTHON) -m torch.distributed.run --standalone --nproc-per-node=3 bench/torch_recovery.py

bench-gpu: extension
	cmake --build --preset release --target ringfault kernel_bench
	PYTHONPATH=python $(PYTHON) bench/gpu.py

bundle: all
	@scripts/install-packages bundle
	scripts/bundle build/bundle
	@echo "build/bundle takes $$(du -sh build/bundle | cut -f1). Copy it to a node, and run ./ringfault selftest in it."

gpu-kit: bundle
	@scripts/install-kit-python $(KIT_VENV)
	cmake --build --preset release --target ringfault_gpu_kit -j $(JOBS)
	cmake -S gpu_kit/module -B build/kit-module -G Ninja -Dringfault_DIR=$(abspath build) \
	  -DPython_EXECUTABLE=$(abspath $(KIT_VENV))/bin/python --log-level=WARNING
	cmake --build build/kit-module --target _native -j $(JOBS)
	scripts/gpu-kit build/bundle build/gpu-kit

gpu-kit-rehearsal: gpu-kit
	@scripts/install-kit-python $(KIT_VENV) gpu_kit/rehearsal-requirements.txt
	scripts/rehearse-gpu-kit build/gpu-kit $(KIT_VENV) build/rehearsal $(STAGES)

clean:
	rm -rf build

mpi:
	@scripts/install-packages mpi

configure:
	@scripts/install-packages build
	cmake --preset release -DRINGFAULT_PYTHON=$(abspath $(PYTHON)) $(CMAKE_FLAGS) --log-level=WARNING

python:
	@scripts/install-packages python
	@scripts/install-python $(VENV)

# The one version of NCCL that the tests RealNccl.* can run without a GPU.
$(NCCL):
	@scripts/install-packages python
	python3 -m venv build/nccl-pip
	build/nccl-pip/bin/python -m pip install --quiet --no-deps --upgrade --target build/nccl nvidia-nccl-cu13==2.28.9
