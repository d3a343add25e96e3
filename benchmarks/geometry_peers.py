"""What a user would write with CuPy: `python geometry_peers.py STACK PSF OUTPUT` deconvolves."""

import sys


def fourier_shifts(frames):
    """Return each frame's shift onto the first, in whole pixels."""
    import cupy

    shape = cupy.array(frames.shape[1:])
    spectra = cupy.fft.rfft2(frames)
    surfaces = cupy.fft.irfft2(spectra.conj() * spectra[0], frames.shape[1:])
    peaks = surfaces.reshape(len(frames), -1).argmax(1)
    lags = cupy.stack([peaks // shape[1], peaks % shape[1]], 1)
    return ((lags + shape // 2) % shape - shape // 2).get()


def kept_transforms(image, psf, iterations):
    """Richardson–Lucy with Bertero and Boccacci's weights, and the PSF transformed once."""
    import cupy
    from cupyx.scipy import fft

    sizes = list(zip(image.shape, psf.shape, strict=True))
    padded = [fft.next_fast_len(n + p - 1, real=True) for n, p in sizes]
    seen = tuple(slice(p - 1, p - 1 + n) for n, p in sizes)
    blur = fft.rfftn(cupy.asarray(psf), padded)
    back = blur.conj()

    def convolved(values, transfer):
        spectrum = fft.rfftn(values)
        spectrum *= transfer
        return fft.irfftn(spectrum, padded, overwrite_x=True)

    ratio = cupy.zeros(padded, "float32")
    ratio[seen] = 1
    weights = convolved(ratio, back)
    gains = (weights > 1e-4) / cupy.maximum(weights, 1e-4)
    estimate = cupy.ones(padded, "float32")
    divide = cupy.ElementwiseKernel("T d, float32 b", "float32 r", "r = d / max(b, 1e-9f)")
    update = cupy.ElementwiseKernel("float32 f, float32 g", "float32 x", "x *= max(f, 0.f) * g")
    for _ in range(iterations):
        divide(image, convolved(estimate, blur)[seen], ratio[seen])
        update(convolved(ratio, back), gains, estimate)
    return estimate[tuple(slice(p // 2, p // 2 + n) for n, p in sizes)]


if __name__ == "__main__":
    import cupy
    import tifffile

    stack, psf = (tifffile.imread(name) for name in sys.argv[1:3])
    tifffile.imwrite(sys.argv[3], kept_transforms(cupy.asarray(stack), psf, 50).get())
