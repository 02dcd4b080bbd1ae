"""Runs pretrained models in the ONNX, TFLite and Hugging Face formats."""
