"""Command line: python -m training DATA_DIRECTORY WORK_DIRECTORY [--stages ...]."""

import argparse
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from huggingface_hub import snapshot_download

from training import footage
from training.dataset import CropStream
from training.detection import detect_people
from training.evaluate import evaluate_network
from training.export import export_network
from training.labelling import label_frames
from training.model import CountingNetwork, TeacherNetwork
from training.samples import read_shanghaitech
from training.sparse_scenes import list_sparse_frames
from training.train import distill_network, fine_tune_network, train_teacher

STAGES = ("prepare", "detect", "tune", "teacher", "label", "distill", "export", "evaluate")
DEFAULT_STAGES = ("prepare", "detect", "tune", "export", "evaluate")
TUNING_BATCH_SIZE = 5
GATE_CROP_COUNT = 64


def parse_arguments(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m training",
        description="Train the people-counting network and write WORK_DIRECTORY/people.onnx.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add_argument = parser.add_argument
    add_argument("data_directory", type=Path, help="contains counting/, steady/, video/, tracks/")
    add_argument("work_directory", type=Path, help="receives the output of each stage")
    add_argument("--stages", nargs="+", choices=STAGES, default=DEFAULT_STAGES, help="to run")
    add_argument("--models-directory", type=Path, help="local pretrained models, by model name")
    add_argument("--extra-videos", nargs="*", type=Path, default=[], help="more to evaluate on")
    add_argument("--detection-interval", type=int, default=8, help="detect in every n-th image")
    add_argument("--synthetic-count", type=int, default=300, help="images of each rendered kind")
    add_argument("--tune-seconds", type=float, default=8000, help="duration of `tune`")
    add_argument("--initial-weights", type=Path, help="a network.pt that training continues from")
    add_argument("--teacher-seconds", type=float, default=130, help="duration of `teacher`")
    add_argument("--distill-seconds", type=float, default=480, help="duration of `distill`")
    add_argument("--batch-size", type=int, default=128, help="of `distill`; `teacher` takes 1/4")
    add_argument("--seed", type=int, default=0, help="seed of rendering and augmentation")
    return parser.parse_args(arguments)


class TrainingRun:
    """Has one run_* method per stage. Stages communicate through files in the work directory."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.data_directory, self.work_directory = options.data_directory, options.work_directory
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        # OpenCV's thread pool does not survive the fork of a data loader.
        cv2.setNumThreads(0)
        torch.manual_seed(options.seed)
        torch.set_float32_matmul_precision("high")

    def fetch_model(self, repository: str) -> Path:
        if self.options.models_directory:
            return self.options.models_directory / repository.split("/")[1]
        return Path(snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"]))

    @cached_property
    def stream(self) -> CropStream:
        options = self.options
        return CropStream(
            self.data_directory, self.work_directory, options.synthetic_count, options.seed
        )

    def create_network(self) -> CountingNetwork:
        directory = self.fetch_model("timm/mobilenetv3_large_100.ra_in1k")
        network = CountingNetwork(directory / "model.safetensors")
        self.stream.batch_size = GATE_CROP_COUNT
        network.remove_gates(torch.from_numpy(next(iter(self.stream))[0]) / 255)
        if self.options.initial_weights:
            network.load_state_dict(torch.load(self.options.initial_weights, "cpu"))
        return network.to(self.device, memory_format=torch.channels_last)

    def create_teacher(self) -> TeacherNetwork:
        return TeacherNetwork(self.fetch_model("facebook/dinov2-small")).to(self.device)

    @cached_property
    def teacher(self) -> TeacherNetwork:
        teacher = self.create_teacher()
        teacher.load_state_dict(torch.load(self.work_directory / "teacher.pt", self.device))
        return teacher.eval()

    def run_prepare(self) -> None:
        footage.extract_training_frames(self.data_directory, self.work_directory)
        footage.extract_evaluation_frames(
            self.data_directory, self.work_directory, self.options.extra_videos
        )

    def run_detect(self) -> None:
        directory = self.fetch_model("facebook/detr-resnet-50")
        samples = read_shanghaitech(self.data_directory, "b", validation=False)
        streets = {
            name: cv2.cvtColor(samples[name].image, cv2.COLOR_GRAY2RGB)
            for name in list(samples)[:: self.options.detection_interval]
        }
        frames = {
            path.stem: cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
            for path in list_sparse_frames(self.work_directory)
        }
        np.savez_compressed(
            self.work_directory / "boxes.npz",
            **detect_people(directory, streets, (1120, 736), self.device),
            **detect_people(directory, frames, (736, 448), self.device),
        )

    def run_tune(self) -> None:
        network = self.create_network()
        self.stream.batch_size = TUNING_BATCH_SIZE
        fine_tune_network(network, self.stream, self.options.tune_seconds)
        torch.save(network.state_dict(), self.work_directory / "network.pt")

    def run_teacher(self) -> None:
        self.stream.batch_size = max(self.options.batch_size // 4, 1)
        teacher = self.create_teacher()
        train_teacher(teacher, self.stream, self.options.teacher_seconds)
        torch.save(teacher.state_dict(), self.work_directory / "teacher.pt")

    def run_label(self) -> None:
        label_frames(self.teacher, self.work_directory, self.device)

    def run_distill(self) -> None:
        network = self.create_network()
        self.stream.batch_size = self.options.batch_size
        self.stream.add_labelled_frames(self.work_directory)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            distill_network(network, self.teacher, self.stream, self.options.distill_seconds)
        torch.save(network.state_dict(), self.work_directory / "network.pt")

    def run_export(self) -> None:
        export_network(self.work_directory / "network.pt", self.work_directory / "people.onnx")

    def run_evaluate(self) -> None:
        onnx_path = self.work_directory / "people.onnx"
        evaluate_network(onnx_path, self.data_directory, self.work_directory)


def main() -> None:
    run = TrainingRun(parse_arguments())
    for stage in run.options.stages:
        print(f"Stage: {stage}")
        getattr(run, f"run_{stage}")()


if __name__ == "__main__":
    main()
