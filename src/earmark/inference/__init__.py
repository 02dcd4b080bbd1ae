"""Running trained models. Nothing here imports PyTorch, SciPy or scikit-learn."""
