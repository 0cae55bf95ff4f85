# ONNX Runtime has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
SHARE ?= 0/1
BIN := .venv/bin
READY := .venv/.ready
export ORT_DISABLE_TELEMETRY := 1
# uv compiles nothing, so each process would otherwise compile torch again.
unexport PYTHONDONTWRITEBYTECODE
# One torch thread a worker: the workers already fill the cores. And glibc keeps the memory of
# large tensors, which it would otherwise hand back and fault in again for each operation.
KEEP_MEMORY := MALLOC_MMAP_THRESHOLD_=268435456 MALLOC_TRIM_THRESHOLD_=1073741824
PYTEST := OMP_NUM_THREADS=1 $(KEEP_MEMORY) $(BIN)/pytest -q

.PHONY: demo test test-sweeps lint browser-example
.PHONY: test-browser test-openvino test-c test-oldest-runtime test-oldest-torch test-aarch64
.PHONY: test-newest test-gpu test-install test-runtimes

demo: $(READY)
	$(BIN)/gcn-export demo

test: $(READY)
	$(PYTEST) -n auto --dist worksteal -m "not slow"

test-sweeps: $(READY)
	$(PYTEST) -n auto --dist worksteal -m slow --share $(SHARE)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install: $(READY)
	.ci/check-install

$(READY): pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch $@

# docs/verification.md says what this covers. It fails if there is no GPU.
test-gpu:
	nvidia-smi --list-gpus
	$(MAKE) build/gpu/.ready
	OMP_NUM_THREADS=1 build/gpu/bin/pytest -q -n 4 -m gpu --gcn-require-gpu

# The two wheels of ONNX Runtime overwrite each other, and the extra `dev` brings the CPU's.
build/gpu/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --editable ".[dev]"
	$(@D)/bin/pip uninstall --quiet --yes onnxruntime
	$(@D)/bin/pip install --quiet "onnxruntime-gpu[cuda,cudnn]>=1.32"
	touch $@

# Other runtimes. docs/targets.md says what each needs.

WEB := examples/browser/node_modules
CONDA := micromamba create --quiet --yes --channel conda-forge --prefix

browser-example: $(READY) $(WEB)
	$(BIN)/python examples/browser/prepare.py examples/browser
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory examples/browser

# The three that CI runs, in one go, so that they share their exports.
test-runtimes: $(READY) $(WEB) build/openvino/.ready build/oldest-runtime/.ready
	$(PYTEST) tests/targets -k "test_browser or openvino or oldest"

test-browser: $(READY) $(WEB)
	$(PYTEST) tests/targets/test_browser.py

test-openvino: $(READY) build/openvino/.ready
	$(PYTEST) tests/targets/test_native.py -k openvino

test-c: $(READY) build/predict
	$(PYTEST) tests/targets/test_native.py -k c_api

test-oldest-runtime: $(READY) build/oldest-runtime/.ready
	$(PYTEST) tests/targets/test_native.py -k oldest

test-aarch64: $(READY) build/aarch64/.ready
	$(PYTEST) tests/targets/test_native.py -k aarch64

test-oldest-torch: build/oldest-torch/.ready
	OMP_NUM_THREADS=1 build/oldest-torch/bin/pytest -q -n auto tests/models \
		tests/export/test_zoo.py tests/export/test_small_and_fixed.py tests/export/test_checkpoints.py

# What a new user gets today: no pins, nothing cached from an earlier run.
test-newest:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/pip install --quiet uv
	build/newest/bin/uv pip install --quiet --refresh --python build/newest/bin/python ".[all]"
	build/newest/bin/python -I tests/pages.py README.md

$(WEB): examples/browser/package.json
	npm install --silent --no-package-lock --prefix examples/browser
	touch $@

build/openvino/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps openvino numpy
	touch $@

build/predict: examples/c/predict.c
	$(CONDA) $(CURDIR)/build/onnxruntime-cpp "onnxruntime-cpp=*=*cpu"
	$(CC) -std=c11 -Wall -Wextra -Werror -O2 $< -o $@ -lonnxruntime \
		-Ibuild/onnxruntime-cpp/include/onnxruntime/core/session \
		-Lbuild/onnxruntime-cpp/lib -Wl,-rpath,$(CURDIR)/build/onnxruntime-cpp/lib

build/oldest-runtime/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet onnxruntime==1.24.1 numpy==2.3.2 click==8.2.0
	touch $@

build/oldest-torch/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.11.0 --editable ".[dev]"
	touch $@

build/aarch64/.ready:
	$(CONDA) $(CURDIR)/$(@D)/qemu "qemu-execve-aarch64>=10"
	$(CONDA) $(CURDIR)/$(@D)/python --platform linux-aarch64 --no-pyc python=3.14 libstdcxx
	$(BIN)/pip install --quiet --target $(@D)/site --python-version 3.14 --only-binary :all: \
		--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 onnxruntime click numba onnx
	touch $@
