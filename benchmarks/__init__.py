"""Side-by-side measurements against other libraries. Run each as `python -m benchmarks.NAME DATA_FOLDER`."""
