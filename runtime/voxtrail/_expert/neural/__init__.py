"""The models behind `run_model`. Torch is imported only in the worker."""
