"""Richardson–Lucy deconvolution, with what lies outside the image taken as unknown."""
