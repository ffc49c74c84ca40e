"""Exports the network to ONNX."""

from pathlib import Path

import torch

from training.model import CountingNetwork


def export_network(checkpoint_path: Path, output_path: Path) -> None:
    network, example = CountingNetwork(), torch.zeros(1, 1, 352, 640)
    network.remove_gates(example)
    network.load_state_dict(torch.load(checkpoint_path, map_location="cpu"))
    # The TorchScript exporter writes one self-contained file that OpenCV's dnn module loads.
    torch.onnx.export(
        network,
        (example,),
        output_path,
        input_names=["luma"],
        output_names=["maps"],
        dynamic_axes={"luma": {2: "height", 3: "width"}, "maps": {2: "rows", 3: "columns"}},
        opset_version=17,
        dynamo=False,
    )
