# Every target sets up what it needs, in CACHE. Only Python, make and a C++ compiler must exist.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/memgauge

PYTHON_TAG := $(shell $(PYTHON) -c 'import sys; print("py%d%d" % sys.version_info[:2])')
VENV := $(CACHE)/$(PYTHON_TAG)
VENV_CUDA12 := $(VENV)-cuda12
VENV_BUILD := $(VENV)-build
# Inside the checkout, so that ccache sees the same relative paths in every clone.
BUILD := build/$(PYTHON_TAG)
UV_VERSION := 0.13.15
UV := $(CACHE)/uv-$(UV_VERSION)/bin/uv
GOOGLETEST := $(CACHE)/googletest-1.15.1/src/gtest_vendor
PACKAGES = $$($(VENV)/bin/python -c 'import site; print(site.getsitepackages()[0])')
CXX_FILES = $(shell find examples include src tests -name '*.[ch]pp' -o -name '*.[ch]')
PYTEST = -m pytest -q -n auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

OWN_PATH := $(PATH)
export PATH := $(VENV)/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE
export CCACHE_DIR := $(CACHE)/ccache
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_DEPEND := 1
export CCACHE_NOHASHDIR := 1
LAUNCHER = CMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)"

# $(call environment,FOLDER)
environment = test -x $(1)/bin/python || \
  $(UV) venv --quiet --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" $(1)

# $(call install,ENVIRONMENT,PINS): brings an environment up to a file of pins, if that has changed.
# The bytecode is made now, because under the file guard it would be made and discarded in every run.
define install
	@$(call environment,$(1))
	@cmp -s requirements/$(2) $(1)/$(2) || { \
	  echo "Installing requirements/$(2) into $(1) (a few GB the first time)" && \
	  $(UV) pip install --quiet --compile-bytecode --python $(1) --no-deps -r requirements/$(2) && \
	  cp requirements/$(2) $(1)/$(2); }
endef

# $(call wheel,FOLDER,OPTIONS): builds this checkout, incrementally, into FOLDER/wheel.
define wheel
	@echo "Building memgauge in $(1)"
	@mkdir -p $(1) && $(UV) build --wheel --clear --no-build-isolation --python $(VENV_BUILD) -o $(1)/wheel \
	  -Cbuild-dir=$(1) -Ccmake.define.$(LAUNCHER) $(2) >$(1)/log 2>&1 || { cat $(1)/log; exit 1; }
endef

# $(call install_wheel,ENVIRONMENT,FOLDER)
define install_wheel
	@$(UV) pip install --quiet --python $(1) --no-deps --reinstall-package memgauge $(2)/wheel/*.whl
	@$(1)/bin/python -m compileall -q $(1)/lib/*/site-packages/memgauge*/
endef

# $(call configure,NAME,FLAGS,OPTIONS): the core and its tests, in a folder of its own.
define configure
	@cmake -S . -B $(BUILD)-$(1) -G Ninja --log-level=ERROR -DCMAKE_BUILD_TYPE=None -DMEMGAUGE_TESTS=ON \
	  -DGOOGLETEST_SOURCE=$(GOOGLETEST) -DPython_EXECUTABLE=$(VENV_BUILD)/bin/python \
	  -DCMAKE_CXX_FLAGS="-O1 -g1 -w -D_GLIBCXX_ASSERTIONS -fno-sanitize-recover=all $(2)" $(3) >/dev/null
endef

# $(call lint,C++ FILES). clang-tidy needs a command for each file, which the usual build lacks.
define lint
	ruff check --quiet .
	ruff format --quiet --check .
	mypy --cache-dir $(CACHE)/mypy-$(PYTHON_TAG)
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(call configure,lint,,-DMEMGAUGE_PYTHON=ON -DMEMGAUGE_UNITY=OFF -DCMAKE_CXX_FLAGS=-DNDEBUG)
	@python tools/tidy.py $(BUILD)-lint $(CACHE)/tidy $(1)
endef

.PHONY: bench build build-tools check demo format fuzz gpu-kit lint lock system-packages tools
.PHONY: test test-cpp test-python test-cuda12 test-sanitizers test-asan test-tsan test-portable
.PHONY: test-installs test-versions test-gpu test-gpu-kit
.PHONY: build-asan build-tsan build-portable tools-cuda12
.NOTPARALLEL:

demo: build-tools
	$(call install,$(VENV),demo.txt)
	$(call wheel,$(BUILD),-Ccmake.define.MEMGAUGE_TESTS=OFF)
	$(call install_wheel,$(VENV),$(BUILD))
	memgauge run examples/tiny_gpt.py

test: test-cpp test-python

# For the loop of editing and trying. clang-tidy sees the files that differ from the last commit.
CHANGED = $(shell git diff --name-only HEAD; git ls-files --others --exclude-standard)
check: build
	$(call lint,$(filter $(CXX_FILES),$(CHANGED)))
	$(BUILD)/tests/cpp/memgauge_tests --gtest_brief=1 --gtest_filter='-Endurance.*'
	python $(PYTEST) -m quick

# Only what pyproject.toml asks for, as in a user's `pip install`, but at a path that stays the same.
build-tools: $(UV)
	@$(call environment,$(VENV_BUILD))
	@sed -n '/^requires = \[/,/^]/s/^  "\(.*\)",$$/\1/p' pyproject.toml | \
	  $(UV) pip install --quiet --exact --python $(VENV_BUILD) -c requirements/demo.txt -r -

# Without root, the tests that need the missing programs are skipped.
tools: build-tools $(GOOGLETEST)
	@tools/system_packages.sh || true
	$(call install,$(VENV),test.txt)

system-packages:
	@tools/system_packages.sh

build: tools
	$(call wheel,$(BUILD),-Ccmake.define.MEMGAUGE_TESTS=ON -Ccmake.define.GOOGLETEST_SOURCE=$(GOOGLETEST))
	$(call install_wheel,$(VENV),$(BUILD))

test-cpp: build
	$(BUILD)/tests/cpp/memgauge_tests --gtest_brief=1

test-python: build
	$(LAUNCHER) python $(PYTEST)

tools-cuda12: $(UV)
	$(call install,$(VENV_CUDA12),cuda12.txt)

test-cuda12: build tools-cuda12
	$(call install_wheel,$(VENV_CUDA12),$(BUILD))
	$(VENV_CUDA12)/bin/python $(PYTEST) -m every_torch $$(grep -l every_torch tests/python/test_*.py)

# Side by side, because each one's tests use only one core.
test-sanitizers: tools
	$(MAKE) -o tools test-asan & $(MAKE) -o tools test-tsan; status=$$?; wait $$! && exit $$status

build-asan: SANITIZERS = address,undefined
build-tsan: SANITIZERS = thread
build-asan build-tsan: build-%: tools
	$(call configure,$*,-fsanitize=$(SANITIZERS),-D$(LAUNCHER))
	@cmake --build $(BUILD)-$* --target memgauge_tests -- --quiet

# ThreadSanitizer cannot cope with the wide address randomisation of newer kernels.
test-asan test-tsan: test-%: build-%
	$$(setarch -R true 2>/dev/null && echo setarch -R) $(BUILD)-$*/tests/cpp/memgauge_tests \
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

# Without probes, /proc or the virtual GPU, as macOS and Windows get it.
build-portable: tools
	$(call wheel,$(BUILD)-portable,-Ccmake.define.MEMGAUGE_PORTABLE=ON -Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0)

# It borrows the frameworks.
test-portable: build-portable
	@$(call environment,$(VENV)-portable)
	@echo $(PACKAGES) > $$(echo $(VENV)-portable/lib/*/site-packages)/frameworks.pth
	$(call install_wheel,$(VENV)-portable,$(BUILD)-portable)
	$(VENV)-portable/bin/python $(PYTEST) tests/portable tests/python/test_counter_backends.py

test-installs test-versions: tools
	CACHE=$(CACHE) UV=$(UV) PYTHON=$(VENV)/bin/python PACKAGES=$(PACKAGES) tests/release/$(@:test-%=%).sh

# In the environment that you train in: it installs nothing.
test-gpu:
	@PATH='$(OWN_PATH)' $(PYTHON) tests/gpu/run.py

# For the Python of the machine that has the GPU.
PYTHON_VERSION ?= 3.12
gpu-kit: $(UV)
	@CACHE=$(CACHE) UV=$(UV) tools/gpu_kit.sh $(PYTHON_VERSION)

test-gpu-kit: gpu-kit
	CACHE=$(CACHE) UV=$(UV) tests/release/gpu_kit.sh $(PYTHON_VERSION)

bench: build
	python benchmarks/overhead.py
	if command -v perf; then python benchmarks/hook_share.py; fi
	python benchmarks/values_cost.py
	python benchmarks/large_jobs.py
	memgauge emulate memgauge run benchmarks/inventory_pause.py
	memgauge emulate --values python benchmarks/operator_agreement.py
	python benchmarks/footprint.py $(BUILD)/tests/cpp/busy_job

lint: tools
	$(call lint,$(filter %.cpp %.c,$(CXX_FILES)))

format: tools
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
