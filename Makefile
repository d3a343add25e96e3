PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OUT := demo_output
LOWEST := build/lowest
READERS := build/readers
IMAGEJ_JAR ?= /usr/share/java/ij.jar
BIOFORMATS_JAR ?= $(READERS)/jars/bioformats_jar/bioformats_package.jar
# cuda12 or cuda13 where there is an NVIDIA driver, and nothing elsewhere.
CUDA_EXTRA = $(shell $(PYTHON) -I toolkit/voxwave/cuda/driver.py)
# Compiling every module takes most of an install's time, so Python compiles only those that are
# used, and must be allowed to keep them.
INSTALL := pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-gpu test-lowest sanitize lint docs site clean
.PHONY: check-install check-install-wheel check-install-git check-readers

demo: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" examples/demo.sh $(OUT)

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal $(PYTEST_FLAGS)

test-gpu: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto -m gpu --require-gpu $(PYTEST_FLAGS)

# With each dependency at its lower bound. Those releases have no wheels for the newest Pythons.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m pytest -q -n auto $(PYTEST_FLAGS)

# CuPy's own nonzero relies on the threads of a warp keeping step, which racecheck reports.
sanitize: $(VENV)/.installed-dev
	compute-sanitizer --error-exitcode 1 --tool memcheck $(BIN)/python tests/every_kernel.py
	compute-sanitizer --error-exitcode 1 --tool racecheck \
	    --kernel-name-exclude kns=cupy_nonzero $(BIN)/python tests/every_kernel.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy .ci/*.py docs/option_tables.py
	$(BIN)/lint-imports
	$(BIN)/python .ci/check_imports.py

# The generated parts of the pages: options from click, and figures from benchmarks/results.toml.
docs: $(VENV)/.installed
	$(BIN)/python -m docs.option_tables
	$(BIN)/python benchmarks/run.py --docs

site: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict

check-install: check-install-wheel check-install-git

check-install-wheel check-install-git: check-install-%: | $(BIN)/python
	$(BIN)/python .ci/check_install.py $*

check-readers: $(VENV)/.installed-dev $(READERS)/.installed
	IMAGEJ_JAR="$(IMAGEJ_JAR)" BIOFORMATS_JAR="$(BIOFORMATS_JAR)" \
	    $(READERS)/bin/python .ci/check_readers.py $(BIN)/voxwave

clean:
	rm -rf $(VENV) $(OUT) build

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("voxwave needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m $(INSTALL) -e '.[plot$(addprefix $(comma),$(CUDA_EXTRA))]'
	touch $@

# With a GPU, the GPU tests compile the kernels, and CuPy brings the NVRTC that fits the driver.
$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m $(INSTALL) -e '.[all,test,lint,docs$(if $(CUDA_EXTRA),,$(comma)nvrtc)]'
	touch $@

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m $(INSTALL) -c $(LOWEST)/constraints.txt \
	    -e '.[all,test$(addprefix $(comma),$(CUDA_EXTRA))]'
	touch $@

# A reader that does not install is skipped. Later releases of bioformats_jar hold no jar.
$(READERS)/.installed:
	$(PYTHON) -m venv $(READERS)
	$(READERS)/bin/python -m $(INSTALL) numpy tifffile
	-for reader in 'ome-types xmlschema' ome-zarr rasterio netCDF4 scipy pyarrow \
	    SimpleITK xarray; do \
	    $(READERS)/bin/python -m $(INSTALL) $$reader; done
	-micromamba create -q -y -p $(abspath $(READERS))/jars --override-channels -c conda-forge \
	    --no-deps bioformats_jar=6.7.0.post2
	touch $@

comma := ,
