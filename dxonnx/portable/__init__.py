"""What a vendor runs: file formats, encoders, decoders and oracles, on NumPy and Pillow."""
