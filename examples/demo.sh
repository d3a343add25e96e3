#!/usr/bin/env bash
# A tour of voxwave on the samples, from the root of the checkout:   examples/demo.sh FOLDER
set -euo pipefail
out=${1:?give a folder for the results}

# Prints a call as you would type it, and runs it.
run() {
    local word line='  voxwave'
    for word; do
        [[ $word =~ [\ {] ]] && line+=" '$word'" || line+=" $word"
    done
    echo "$line"
    voxwave "$@" --timings "$out/timings.csv"
}

# The same, with a picture of the result under the name that comes first.
show() {
    run "${@:2}" --preview "$out/pictures/$1.png"
}

voxwave doctor
rm -f "$out/timings.csv"

echo $'\nFrom a plate to a table of cells, and the spots in each'
run calc sample_data/plate -o "$out/even/" --expr '(x - d) / (f - d) * mean(f - d)' \
    --with d=sample_data/camera/dark.tif --with f=sample_data/camera/flat.tif
show 'labels_{stem}' chain "$out/even" -o "$out/labels/" --slice c=nuclei \
    --do 'median --size 3' --do 'morph --op tophat --size 20um' \
    --do 'calc --expr "x > otsu(x)"' --do 'label --fill-holes --split --min-size 15um2'
show 'spots_{stem}' spots "$out/even" -o "$out/spots.csv" --slice c=spots --sigma 0.75um \
    --threshold 150 --labels "$out/labels/{name}"
run reduce "$out/even" -o "$out/cells.csv" --slice c=nuclei --by "$out/labels/{name}" --op size,mean
head -4 "$out/cells.csv"

echo $'\nA stack of beads: smoothed, projected, and with cubic voxels'
show smooth smooth sample_data/beads.tif -o "$out/smooth.tif" --sigma 0.3um
show projection reduce sample_data/beads.tif -o "$out/projection.tif" --op max --axes z
show isotropic interp sample_data/beads.tif -o "$out/isotropic.tif" --step finest

echo $'\nA recording: its spectrum, and the same without mains hum'
show spectrum fft sample_data/signals/hum.wav -o "$out/spectrum.csv" --real --frame 0.25s \
    --window hann --spectrum psd --average mean
show no_hum filter sample_data/signals/hum.wav -o "$out/no_hum.wav" --bandstop 45Hz,55Hz

echo $'\nThe tides, from a gauge that reports unevenly'
show tides chain sample_data/signals/gauge.csv -o "$out/tides.csv" --do 'interp --step 1h --nan fill' \
    --do 'fft --real --detrend --window hann --spectrum amplitude --frequency-unit d'

echo $'\nA sparse matrix times a vector, and the solution of its system'
show force spmv sample_data/matrices/membrane.mtx sample_data/matrices/load.npy -o "$out/force.npy"
show sag solve sample_data/matrices/membrane.mtx sample_data/matrices/load.npy -o "$out/sag.tif" \
    --axes 0 --shape 24,25

if [[ $(voxwave doctor) =~ GPU\ 0\ +ready ]]; then
    echo $'\nThe samples are too small to be worth a GPU, so this call asks for it'
    show smooth_gpu smooth sample_data/beads.tif -o "$out/smooth.tif" --sigma 0.3um --device gpu -v
fi

echo $'\n'"The results are in $out/, pictures of them in $out/pictures/, and the timings in $out/timings.csv."
