// The vector work of a round of conjugate gradients, after the product q = A p. Its scalars stay on
// the device: each block adds up the terms that the kernel before has left, all in the same order.
// A column that has stopped is left as it is, so the host may queue rounds without looking.
//
//   CURVE  leaves the terms of p . q, where the product has not, or has left too many.
//   STEP   r -= alpha q, and leaves the terms of r . z and r . r, where z = weights * r.
//   TURN   x += alpha p and p = z + beta p, and notes r . r for the host.
//
// Together with the product, device memory sees eight passes over a vector in a round.

#include "columns.cuh"

enum Phase { CURVE, STEP, TURN };

// For each column. STEP reads the first set and writes the second, and TURN the other way round,
// so no block changes what another has still to read. Mirrored in gpu.py.
struct State {
    double rho, alpha, goal, rounds, is_active;
};

struct Arrays {
    Value *x, *r, *p, *q;
    const Value* weights;
    // The terms that the product has left, if CURVE is to add them up.
    const double* of_product;
    double *curvatures, *squares;
    State* states;
    // r . r for each of the last HISTORY rounds; negative where the matrix proved indefinite.
    double* history;
    long long length, product_terms, curvature_terms, width;
};

extern "C" __global__ void __launch_bounds__(THREADS) gradients(const Arrays on, const int phase) {
    const Walk walk(on.width);
    const bool is_scribe = !blockIdx.x && !walk.row;
    Value first[DEPTH] = {}, second[DEPTH] = {}, third[DEPTH] = {}, weight[DEPTH] = {};
    double sum = 0, other = 0;

    if (phase == CURVE) {
        if (on.of_product) {
            for (long long i = blockIdx.x * THREADS + threadIdx.x; i < on.product_terms; i += gridDim.x * THREADS)
                sum += on.of_product[i];
        } else {
            walk.over(
                on.length, [&](int k, long long at, long long) { first[k] = on.p[at], second[k] = on.q[at]; },
                [&](int k, long long) { sum += real_dot(first[k], second[k]); });
        }
        walk.leave(on.curvatures, sum, other);
    } else if (phase == STEP) {
        State state = on.states[walk.column];
        double curvature = walk.share_of(on.curvatures, on.curvature_terms);
        walk.add_up(curvature, other);
        const double alpha = state.rho / curvature;
        const bool is_definite = curvature != 0 && alpha != 0 && alpha * state.alpha >= 0;
        state.alpha = is_definite ? alpha : 0;
        if (is_scribe) on.states[walk.width + walk.column] = state;
        const Real factor = -state.alpha;
        walk.over(
            state.is_active ? on.length : 0,
            [&](int k, long long at, long long row) {
                first[k] = on.r[at], second[k] = on.q[at];
                if (on.weights) weight[k] = on.weights[row];
            },
            [&](int k, long long at) {
                const Value r = first[k] + factor * second[k];
                on.r[at] = r;
                sum += real_dot(r, on.weights ? weight[k] * r : r), other += real_dot(r, r);
            });
        walk.leave(on.squares, sum, other);
    } else {
        State state = on.states[walk.width + walk.column];
        double rho = walk.share_of(on.squares, gridDim.x);
        double square = walk.share_of(on.squares + gridDim.x * walk.width, gridDim.x);
        walk.add_up(rho, square);
        const Real alpha = state.alpha, beta = rho / state.rho;
        walk.over(
            state.is_active ? on.length : 0,
            [&](int k, long long at, long long row) {
                first[k] = on.x[at], second[k] = on.p[at], third[k] = on.r[at];
                if (on.weights) weight[k] = on.weights[row];
            },
            [&](int k, long long at) {
                on.x[at] = first[k] + alpha * second[k];
                on.p[at] = (on.weights ? weight[k] * third[k] : third[k]) + beta * second[k];
            });
        if (!is_scribe) return;
        on.history[(long long)state.rounds % HISTORY * walk.width + walk.column] = state.alpha ? square : -1;
        state.is_active = state.is_active && state.alpha && square > state.goal;
        state.rho = rho, state.rounds += 1;
        on.states[walk.column] = state;
    }
}
