"""Measures the catalogue's float ops against MPFR. See docs/accuracy.md."""
