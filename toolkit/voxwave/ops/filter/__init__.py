"""filter: band filters, and convolution with any kernel."""
