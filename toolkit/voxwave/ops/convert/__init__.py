"""convert: an image drawn as a figure. Without that, the command needs no step."""
