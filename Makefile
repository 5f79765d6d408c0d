# A thin layer over CMakePresets.json. Every target first installs what it lacks, and says so.
VENV ?= .venv
PYTHON = $(VENV)/bin/python
JOBS ?= $(shell nproc)
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
FUZZ_SECONDS ?= 60

.PHONY: all demo install deb test test-all sanitize sanitize-build tsan fuzz lint format bench bench-gpu
.PHONY: bundle clean configure extension mpi python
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

test: configure
	cmake --build --preset release
	ctest --preset release -j $(JOBS)

# The module of ringfault.torch, for PYTHONPATH=python.
extension: python configure
	cmake --build --preset release --target ringfault_python

test-all: mpi python test extension
	@scripts/install-packages browser
	@scripts/install-packages prometheus
	@scripts/install-cluster-tools build/cluster-tools
	$(PYTHON) -m pytest

sanitize-build: configure
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build --preset sanitize --target ringfault ringfault_tests -j $(JOBS)

sanitize: sanitize-build
	ctest --preset sanitize -j $(JOBS)

tsan: configure
	cmake --preset tsan $(CMAKE_FLAGS)
	cmake --build build/tsan --target ringfault ringfault_tests -j $(JOBS)
	ctest --preset tsan -j $(JOBS)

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
	cmake --build --preset release --target ringfault fingerprint_bench
	$(PYTHON) bench/main.py
	$(PYTHON) bench/campaign.py
	$(PYTHON) bench/simulator.py
	$(PYTHON) bench/growth.py
	$(PYTHON) bench/link_doctor.py
	$(PYTHON) bench/link_reading.py
	PYTHONPATH=python $(PYTHON) bench/torch_fingerprint.py
	PYTHONPATH=python $(PYTHON) -m torch.distributed.run --standalone --nproc-per-node=2 bench/torch_guard.py

bench-gpu: all python
	CUDA_VISIBLE_DEVICES=$${CUDA_VISIBLE_DEVICES:-0} $(PYTHON) bench/gpu.py

bundle: all
	scripts/bundle build/bundle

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
