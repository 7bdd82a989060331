# CONTRIBUTING.md says what each target is for. Each installs what it needs into .venv.
PYTHON ?= python3
VENV ?= .venv
CLANG ?= clang++-16
DIST ?= dist
IS_LINUX := $(filter Linux,$(shell uname))
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := -m pytest -q -n 2
SUITE := $(PYTEST) --ignore tests/training
CORE_TESTS := tests/kernels tests/formats tests/compute tests/test_installed.py
# The loops of the core, in a minute or less.
QUICK_TESTS := tests/kernels tests/test_installed.py tests/formats/test_fuzz.py
# The benchmarks give every engine two threads.
TWO_THREADS := DASK_NUM_WORKERS=2 POLARS_MAX_THREADS=2
CORE := $(wildcard core/*/*.cpp core/*/*.hpp) CMakeLists.txt
# The build folder is kept, so that only what has changed is compiled again.
EDITABLE := --no-compile --no-build-isolation --editable
# Bytecode is written for what is imported, which is a small part of what is installed.
unexport PYTHONDONTWRITEBYTECODE
ASK = $$($(BIN)/python -c '$(1)')
PACKAGES_OF = $$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

.PHONY: demo test test-training lint docs bench stress fuzz sanitize test-clang quick-variants \
	test-newest test-lowest test-upstream test-aarch64 wheel wheels check-workflows

demo: $(VENV)/has-base $(VENV)/core/built
	$(BIN)/python -m examples.demo

test: $(VENV)/has-test $(VENV)/core/built
	$(BIN)/python $(SUITE)

# These need PyTorch and the frameworks around it, which may be gigabytes.
test-training: $(VENV)/has-test-training $(VENV)/core/built
	$(BIN)/python $(PYTEST) --dist loadfile tests/training daskops/api/loader.py

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(filter %pp,$(CORE))
	printf '%s\n' $(filter %.cpp,$(CORE)) | xargs -P 2 -I FILE $(BIN)/clang-tidy --quiet FILE -- \
		-std=c++20 -Wall -Icore -isystem $(call ASK,import nanobind; print(nanobind.include_dir())) \
		-isystem $(call ASK,import sysconfig; print(sysconfig.get_path("include")))

docs: $(VENV)/has-dev
	$(BIN)/mkdocs build --strict

bench: $(VENV)/has-bench $(VENV)/core/built
	$(TWO_THREADS) $(BIN)/python -m benchmarks $(ONLY)

stress: $(VENV)/has-test $(VENV)/core/built
	$(BIN)/python -m benchmarks.stress $(ONLY)
	$(BIN)/python -m pytest -q tests/graph/test_cluster.py

fuzz: $(VENV)/has-test $(VENV)/core/built
	$(BIN)/python -m tests.fuzz

# Other builds of the core. Each has an environment that borrows all else from the main one.

# Python itself was not built with the checks, so they are preloaded.
SANITIZED = PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(foreach name,asan stdc++,$(shell $(CXX) -print-file-name=lib$(name).so))" \
	$(VENV)/sanitized/bin/python

sanitize: $(VENV)/sanitized/has-core
	$(SANITIZED) $(PYTEST) $(CORE_TESTS)
	$(SANITIZED) -m tests.fuzz

test-clang: $(VENV)/clang/has-core
	$(VENV)/clang/bin/python $(SUITE)

quick-variants: $(VENV)/clang/has-core $(VENV)/sanitized/has-core
	$(VENV)/clang/bin/python $(PYTEST) $(QUICK_TESTS) tests/compute/test_sets.py tests/compute/test_reductions.py
	$(SANITIZED) $(PYTEST) $(QUICK_TESTS)

$(VENV)/clang/has-core: SETTING := CMAKE_CXX_COMPILER=$(CLANG)
$(VENV)/sanitized/has-core: SETTING := DASKOPS_SANITIZE=ON
$(VENV)/%/has-core: $(CORE) $(VENV)/has-test
	$(BIN)/python -m venv --without-pip $(@D)
	echo $(call PACKAGES_OF,$(VENV)) > $(call PACKAGES_OF,$(@D))/borrowed.pth
	PATH="$(abspath $(BIN)):$$PATH" $(@D)/bin/python -m pip install --quiet --no-deps \
		--ignore-installed -Cbuild-dir=$(@D)/core -Ccmake.define.$(SETTING) $(EDITABLE) .
	touch $@

# Other versions of Python and of the dependencies, and another processor.

test-newest:
	micromamba create -qy -p $(abspath $(VENV))/python-3.12 -c conda-forge python=3.12
	micromamba create -qy -p $(abspath $(VENV))/newest -c conda-forge python pip
	rm -rf $(VENV)/newest-wheel
	$(MAKE) wheel VENV=$(VENV)/builder DIST=$(VENV)/newest-wheel PYTHON=$(VENV)/python-3.12/bin/python
	$(VENV)/newest/bin/python -m pip uninstall --quiet --yes daskops
	$(VENV)/newest/bin/python -m pip install --quiet --prefer-binary "$$(ls $(VENV)/newest-wheel/*.whl)[test]"
	.ci/beside-installed $(VENV)/newest/bin/python $(SUITE)

test-lowest:
	mkdir -p $(VENV)/lowest
	grep -oE '[A-Za-z0-9_-]+(\[[a-z0-9,]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' \
		> $(VENV)/lowest/versions.txt
	echo 'boto3==1.37.1 # it suits that aiobotocore, and pip takes minutes to find it' >> $(VENV)/lowest/versions.txt
	$(MAKE) test VENV=$(VENV)/lowest CONSTRAINTS="--constraint $(VENV)/lowest/versions.txt"

UPSTREAM ?= git+https://github.com/dask/dask git+https://github.com/dask/distributed pyarrow \
	--pre --extra-index-url https://pypi.anaconda.org/scientific-python-nightly-wheels/simple

test-upstream:
	$(MAKE) $(VENV)/upstream/has-test VENV=$(VENV)/upstream
	$(VENV)/upstream/bin/python -m pip install --upgrade --no-deps $(UPSTREAM)
	$(MAKE) test VENV=$(VENV)/upstream

test-aarch64: $(VENV)/can-build
	PATH="$(abspath $(BIN)):$$PATH" .ci/build-for-aarch64 $(VENV)/aarch64
	.ci/beside-installed $(VENV)/aarch64/bin/python $(PYTEST) $(CORE_TESTS) -k "not cluster"

# Releasing.

wheel: $(VENV)/has-release
	rm -rf build/unchecked
	$(BIN)/python -m build --outdir build/unchecked
	mkdir -p $(DIST)
	$(if $(IS_LINUX),PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir $(DIST) build/unchecked/*.whl)
	cp build/unchecked/$(if $(IS_LINUX),*.tar.gz,*) $(DIST)

wheels: $(VENV)/has-release
	$(BIN)/cibuildwheel --output-dir $(DIST)

check-workflows: $(VENV)/has-release
	micromamba create -qy -p $(abspath $(VENV))/actionlint -c conda-forge actionlint
	$(VENV)/actionlint/bin/actionlint
	$(BIN)/cibuildwheel --print-build-identifiers --platform linux --archs x86_64,aarch64
	$(BIN)/cibuildwheel --print-build-identifiers --platform macos --archs arm64,x86_64

# The environment. Nothing is built in isolation, so setuptools is for a dependency with no wheel.

$(VENV)/can-build: pyproject.toml
	@printf '#if __GNUC__ < 12 && __clang_major__ < 16 && !__apple_build_version__\n#error\n#endif\n' | \
		$${CXX:-c++} -E -x c++ - > /dev/null 2>&1 || { echo \
		"daskops needs a C++ compiler: install g++ 12 or later, or clang++ 16 or later" >&2; exit 1; }
	@test -x $(BIN)/python || $(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("daskops needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) $(CONSTRAINTS) cmake ninja 'setuptools>=70.1' $(call ASK,import tomllib; \
		print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"]))
	touch $@

$(VENV)/has-%: $(VENV)/can-build
	$(PIP) $(CONSTRAINTS) -Cbuild-dir=$(VENV)/core $(EDITABLE) '.$(if $(filter base,$*),,[$*])'
	touch $(VENV)/core/built $@ $(if $(filter dev,$*),$(VENV)/has-test $(VENV)/has-test-training)

$(VENV)/has-release: $(VENV)/can-build
	$(PIP) 'build>=1.2.0' 'cibuildwheel>=3.0.0' $(if $(IS_LINUX),auditwheel patchelf)
	touch $@

$(VENV)/core/built: $(CORE) $(VENV)/can-build
	$(PIP) --no-deps -Cbuild-dir=$(VENV)/core $(EDITABLE) .
	touch $@

.PRECIOUS: $(VENV)/has-%
