// A spot in the list, and the search that finds it. Macros: REAL; INPUT, the type of the image.

#include "elements.cuh"

typedef REAL Real;
typedef INPUT Input;
typedef long long Index;

// Mirrored in peaks.py.
struct Spot {
    Index image, place, scale, flatness, is_edge, plateau[3][2];
    double position[3], response, intensity, grain, shape[5];
};

// Mirrored in gpu.py. The names are those of Field.
struct Search {
    Index shape[3], start[3], stop[3], pixels_shape[3], origin[3], corner[3], image_shape[3], reach[3];
    Index total, capacity, scale, axes;
    double sign, margin, rounding, gain, roughness, factors[2], least_widths[2][3];
};
