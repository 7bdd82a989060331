PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The benchmarks give every engine two threads.
TWO_THREADS := DASK_NUM_WORKERS=2 POLARS_MAX_THREADS=2
CORE := $(wildcard core/*/*.cpp core/*/*.hpp)
# The build folder is kept, so that only what has changed is compiled again.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --no-build-isolation -Cbuild-dir=$(VENV)/core $(BUILD)
# Bytecode is written for what is imported, which is a small part of what is installed.
unexport PYTHONDONTWRITEBYTECODE
ASK = $$($(BIN)/python -c '$(1)')

.PHONY: demo test test-training lint docs bench stress fuzz sanitize sanitized wheel

demo: $(VENV)/has-base $(VENV)/core/built
	$(BIN)/python -m examples.demo

test: $(VENV)/has-test $(VENV)/core/built
	$(BIN)/python -m pytest -q -n 2 --ignore tests/training

# These need PyTorch and the frameworks around it, which may be gigabytes.
test-training: $(VENV)/has-test-training $(VENV)/core/built
	$(BIN)/python -m pytest -q -n 2 --dist loadfile tests/training

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CORE)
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
	$(CHECKED) $(BIN)/python -m tests.fuzz

# In an environment of its own. Python itself was not built with the checks, so they are preloaded.
sanitize:
	$(MAKE) sanitized fuzz VENV=.venv/sanitized BUILD=-Ccmake.define.DASKOPS_SANITIZE=ON \
		CHECKED='PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$(foreach name,asan stdc++,$(shell $(CXX) -print-file-name=lib$(name).so))"'

sanitized: $(VENV)/has-test $(VENV)/core/built
	$(CHECKED) $(BIN)/python -m pytest -q -n 2 tests/kernels tests/formats tests/compute

wheel: $(VENV)/has-dev
	rm -rf build/unchecked
	$(BIN)/python -m build --outdir build/unchecked
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/unchecked/*.whl

# Nothing is built in isolation, so setuptools is here for any dependency that has no wheel.
$(VENV)/can-build: pyproject.toml
	@printf '#if __GNUC__ < 12 && __clang_major__ < 16 && !__apple_build_version__\n#error\n#endif\n' | \
		$${CXX:-c++} -E -x c++ - > /dev/null 2>&1 || { echo \
		"daskops needs a C++ compiler: install g++ 12 or later, or clang++ 16 or later" >&2; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet cmake ninja 'setuptools>=70.1' $(call ASK,import tomllib; \
		print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"]))
	touch $@

$(VENV)/has-%: $(VENV)/can-build
	$(INSTALL) --editable '.$(if $(filter base,$*),,[$*])'
	touch $@

$(VENV)/core/built: $(CORE) CMakeLists.txt $(VENV)/can-build
	$(INSTALL) --no-deps --editable .
	touch $@

.PRECIOUS: $(VENV)/has-%
