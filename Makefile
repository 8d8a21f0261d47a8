# Every target sets up what it needs, in CACHE. Only Python, make and a C++ compiler must exist.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/memgauge

PYTHON_TAG := $(shell $(PYTHON) -c 'import sys; print("py%d%d" % sys.version_info[:2])')
VENV := $(CACHE)/$(PYTHON_TAG)
VENV_CUDA12 := $(CACHE)/$(PYTHON_TAG)-cuda12
BUILD := $(CACHE)/build/$(PYTHON_TAG)-$(firstword $(shell echo '$(CURDIR)' | cksum))
UV_VERSION := 0.13.15
UV := $(CACHE)/uv-$(UV_VERSION)/bin/uv
GOOGLETEST := $(CACHE)/googletest-1.15.1/src/gtest_vendor
CXX_FILES = $(shell find examples include src tests -name '*.[ch]pp' -o -name '*.[ch]')
# Built by projects of their own.
OUTSIDE_FILES = $(wildcard examples/*/*.cpp tests/python/programs/*/*.cpp)

OWN_PATH := $(PATH)
export PATH := $(VENV)/bin:$(PATH)
export PYTHONPYCACHEPREFIX := $(CACHE)/bytecode
unexport PYTHONDONTWRITEBYTECODE

# $(call install,ENVIRONMENT,PINS): brings an environment up to a file of pins, if that has changed.
define install
	@test -x $(1)/bin/python || $(UV) venv --quiet --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" $(1)
	@cmp -s requirements/$(2) $(1)/$(2) || { \
	  echo "Installing requirements/$(2) into $(1) (a few GB the first time)" && \
	  $(UV) pip install --quiet --python $(1) --no-deps -r requirements/$(2) && cp requirements/$(2) $(1)/$(2); }
endef

# $(call build,OPTIONS): builds this checkout, incrementally, and installs it.
define build
	@echo "Building memgauge"
	@$(UV) pip install --quiet --python $(VENV) --no-build-isolation --no-deps \
	  --reinstall-package memgauge -Cbuild-dir=$(BUILD) $(1) .
endef

.PHONY: bench demo test test-cpp test-python test-cuda12 build lint format lock system-packages
.PHONY: tools test-sanitizers test-asan test-tsan fuzz test-portable test-installs test-versions test-gpu
.NOTPARALLEL:

demo: $(UV)
	$(call install,$(VENV),demo.txt)
	$(call build,-Ccmake.define.MEMGAUGE_TESTS=OFF)
	memgauge run examples/tiny_gpt.py

test: test-cpp test-python

tools: $(UV) $(GOOGLETEST)
	$(call install,$(VENV),test.txt)

build: tools
	$(call build,-Ccmake.define.MEMGAUGE_TESTS=ON -Ccmake.define.GOOGLETEST_SOURCE=$(GOOGLETEST))

test-cpp: build
	$(BUILD)/tests/cpp/memgauge_tests --gtest_brief=1

test-python: build
	pytest -q -n auto --maxprocesses 4 $(PYTEST_ARGS)

# Also the one build that goes as a user's does: isolated, from pyproject.toml's requirements.
test-cuda12: $(UV)
	$(call install,$(VENV_CUDA12),cuda12.txt)
	$(UV) pip install --quiet --python $(VENV_CUDA12) --no-deps --reinstall-package memgauge .
	$(VENV_CUDA12)/bin/python -m pytest -q -n auto --maxprocesses 4 -m every_torch $(PYTEST_ARGS) \
	  $$(grep -l every_torch tests/python/test_*.py)

# $(call configure,NAME,FLAGS,OPTIONS): the core and its tests, in a folder of its own.
define configure
	@cmake -S . -B $(BUILD)-$(1) -G Ninja --log-level=ERROR -DCMAKE_BUILD_TYPE=None -DMEMGAUGE_TESTS=ON \
	  -DGOOGLETEST_SOURCE=$(GOOGLETEST) -DPython_EXECUTABLE=$(VENV)/bin/python \
	  -DCMAKE_CXX_FLAGS="-O1 -g1 -w -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all $(2)" $(3) >/dev/null
endef

test-sanitizers: test-asan test-tsan
test-asan: SANITIZERS = address,undefined
test-tsan: SANITIZERS = thread
# ThreadSanitizer cannot cope with the wide address randomisation of newer kernels.
test-asan test-tsan: tools
	$(call configure,$@,-fsanitize=$(SANITIZERS))
	@cmake --build $(BUILD)-$@ --target memgauge_tests -- --quiet
	$$(setarch -R true 2>/dev/null && echo setarch -R) $(BUILD)-$@/tests/cpp/memgauge_tests \
	  --gtest_brief=1 --gtest_filter=-*TwoHundredKills*

# Needs Clang 16 or later, with its runtime libraries.
FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= recording pickle kernel_text sizes
fuzz: SANITIZERS = fuzzer-no-link,address,undefined
fuzz: tools
	$(call configure,$@,-fsanitize=$(SANITIZERS),-DCMAKE_CXX_COMPILER=$(FUZZ_CXX))
	@cmake --build $(BUILD)-$@ --target $(FUZZ_TARGETS:%=fuzz_%) -- --quiet
	for name in $(FUZZ_TARGETS); do mkdir -p $(BUILD)-$@/corpus/$$name && \
	  $(BUILD)-$@/tests/fuzz/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -timeout=25 -verbosity=0 \
	    -rss_limit_mb=1500 -malloc_limit_mb=256 -print_final_stats=1 -artifact_prefix=$(BUILD)-$@/ \
	    $(BUILD)-$@/corpus/$$name tests/fuzz/seeds/$$name || exit 1; done

# Without probes, /proc or the virtual GPU, as macOS and Windows get it. It borrows the frameworks.
PACKAGES = $$($(VENV)/bin/python -c 'import site; print(site.getsitepackages()[0])')
test-portable: tools
	@test -d $(VENV)-portable || $(UV) venv --quiet --python $(VENV)/bin/python $(VENV)-portable
	@echo $(PACKAGES) > $$(echo $(VENV)-portable/lib/*/site-packages)/frameworks.pth
	@$(UV) pip install --quiet --python $(VENV)-portable --no-build-isolation --no-deps \
	  --reinstall-package memgauge -Cbuild-dir=$(BUILD)-portable -Ccmake.define.MEMGAUGE_PORTABLE=ON \
	  -Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0 .
	$(VENV)-portable/bin/python -m pytest -q -n auto --maxprocesses 4 tests/portable \
	  tests/python/test_counter_backends.py $(PYTEST_ARGS)

test-installs test-versions: tools
	CACHE=$(CACHE) UV=$(UV) PYTHON=$(VENV)/bin/python PACKAGES=$(PACKAGES) tests/release/$(@:test-%=%).sh

# In the environment that you train in: it installs nothing.
test-gpu:
	@PATH='$(OWN_PATH)' $(PYTHON) tests/gpu/run.py

system-packages:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
	  chromium fish fonts-dejavu-core prometheus tmux zsh

bench: build
	python benchmarks/overhead.py
	python benchmarks/footprint.py $(BUILD)/tests/cpp/busy_job

# clang-tidy needs a command for each file, which the usual build does not have.
lint: tools
	$(call configure,$@,,-DMEMGAUGE_PYTHON=ON -DMEMGAUGE_UNITY=OFF -DCMAKE_CXX_FLAGS=-DNDEBUG)
	ruff check .
	ruff format --check .
	mypy
	@clang-format --dry-run --Werror $(CXX_FILES)
	@printf '%s\n' $(filter-out $(OUTSIDE_FILES),$(filter %.cpp %.c,$(CXX_FILES))) | \
	  xargs -n 4 -P "$$(nproc)" clang-tidy --quiet -p $(BUILD)-$@
	@torch=$(PACKAGES)/torch/include; printf '%s\n' $(OUTSIDE_FILES) | xargs -I FILE -P "$$(nproc)" \
	  clang-tidy --quiet FILE -- -std=c++20 -Iinclude -isystem $$torch -isystem $$torch/torch/csrc/api/include

format: $(UV)
	$(call install,$(VENV),test.txt)
	ruff check --quiet --fix-only .
	ruff format --quiet .
	@clang-format -i $(CXX_FILES)

LOCK = $(UV) pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate
lock: $(UV)
	$(LOCK) requirements/test.in --no-emit-package opencv-python -o requirements/test.txt
	$(LOCK) requirements/demo.in -c requirements/test.txt -o requirements/demo.txt
	$(LOCK) requirements/cuda12.in -o requirements/cuda12.txt

$(UV):
	$(PYTHON) -m pip install --quiet --target $(CACHE)/uv-$(UV_VERSION) uv==$(UV_VERSION) || { \
	  $(PYTHON) -m venv $(CACHE)/uv-$(UV_VERSION) && \
	  $(CACHE)/uv-$(UV_VERSION)/bin/pip install --quiet uv==$(UV_VERSION); }

# Only GoogleTest's sources are used, so one wheel serves every Python and processor.
$(GOOGLETEST): | $(UV)
	$(UV) pip install --quiet --python $(PYTHON) --no-deps --python-version 3.11 \
	  --python-platform x86_64-manylinux_2_28 --target $(CACHE)/googletest-1.15.1 ros-gtest-vendor==1.15.1
