# Denoise every TIFF in RAW, then take its Laplacian:   voxwave warm -- make -C examples -j
#
# Plain make works too. Under voxwave warm, no call waits for Python's imports or for the GPU.
# voxwave gives an output its name only when it is complete, so an interrupted run leaves nothing
# that make would take as done. Parallel jobs can share one GPU and one file of timings.
RAW ?= ../sample_data
RESULTS ?= results
VOXWAVE ?= voxwave

NAMES := $(notdir $(wildcard $(RAW)/*.tif))

all: $(addprefix $(RESULTS)/log/,$(NAMES))

$(RESULTS)/smooth/%.tif: $(RAW)/%.tif
	$(VOXWAVE) smooth $< -o $@ --sigma 1 --timings $(RESULTS)/timings.jsonl

$(RESULTS)/log/%.tif: $(RESULTS)/smooth/%.tif
	$(VOXWAVE) log $< -o $@ --sigma 0.3um --timings $(RESULTS)/timings.jsonl

.PHONY: all
.SECONDARY:
