#!/usr/bin/env bash
# Denoise a stack and take its Laplacian, through pipes:   examples/pipeline.sh IN.tif OUT.tif
#
# Axes and spacing travel with the data, so the later command can use a physical sigma.
# The last command writes with -o and not with >, which would leave an empty file on failure.
set -euo pipefail

voxwave smooth - --sigma 1 < "$1" |
    voxwave log - --sigma 0.3um |
    voxwave convert - -o "$2" --compress zlib
