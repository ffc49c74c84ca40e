"""Records the signatures of the kernels that a camera calls, for the daemon's warm-up.

`python -m testkit.camera_kernels PATH` writes them to PATH. It needs a fresh process, in which no
other code has called a kernel.
"""

import ast
import inspect
import pkgutil
import sys
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
from numba import types
from numba.extending import is_jitted

from streamd.collective import collectiveness, nearest_neighbours
from streamd.core.crowd_measures import find_line_crossings
from streamd.core.jit import Kernel
from streamd.core.polygons import PolygonSet
from streamd.daemon.warm_up import parse_line
from streamd.pipeline.analysis_settings import AnalysisSettings
from streamd.pipeline.measurement.clutter import find_streaks
from streamd.pipeline.pipeline import Pipeline
from streamd.pipeline.similarity.descriptor import MotionRecorder
from streamd.pipeline.tracking.resampler import FrameResampler
from streamd.pipeline.tracking.resolution import TrackingResolution
from streamd.pipeline.tracking.tracker import KeypointTracker
from streamd.simulation.film import film_scene
from streamd.video.decoding.downscale import downscale_plane
from streamd.video.overlay.draw import draw_overlay

CAMERA_PACKAGES = ("streamd.core", "streamd.collective", "streamd.pipeline", "streamd.video")
FRAME_COUNT = 45


def get_kernel_name(kernel):
    return f"{kernel.py_func.__module__}:{kernel.py_func.__name__}"


def find_entry_kernels():
    """Return, by name, each kernel that Python code in CAMERA_PACKAGES refers to."""
    kernels = {}
    for package in map(import_module, CAMERA_PACKAGES):
        for module_info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            namespace = vars(module := import_module(module_info.name))
            for statement in ast.parse(inspect.getsource(module) or "pass").body:
                if is_jitted(namespace.get(getattr(statement, "name", None))):
                    continue
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(namespace.get(node.id), Kernel):
                        kernels[get_kernel_name(namespace[node.id])] = namespace[node.id]
    return kernels


def call_camera_kernels():
    """Run the live pipeline on simulated frames, and the branches that these do not take."""
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    calibration = [{"picture": corner, "ground": corner} for corner in corners]
    geometry = {"zones": {"half": corners[:3]}, "lines": {"diagonal": corners[::2]}}
    frames = [frame for frame, _ in islice(film_scene("flow", fps=15), FRAME_COUNT)]
    for scene in ({}, {"subject": "any"}, geometry, geometry | {"calibration": calibration}):
        settings = AnalysisSettings.model_validate(scene)
        pipeline, motion_recorder = Pipeline("warm-up", settings, settings.alerts), MotionRecorder()
        for frame in frames:
            if result := pipeline.process_frame(frame):
                measurements = result.frame_measurements
                motion_recorder.add_frame(measurements)
        draw_overlay(frames[-1].to_bgr(160), measurements, settings.zones, lines=settings.lines)
        motion_recorder.compute_descriptor()

    luma = frames[0].luma
    tracker = KeypointTracker(FrameResampler(luma.shape))
    tracker.replace_resampler(FrameResampler(luma.shape, TrackingResolution.FINE), luma)
    downscale_plane(np.zeros((8, 8), np.uint8), 8, 3, 3)
    find_streaks(np.ones(1, np.complex128), np.ones(1), 0.0)
    points = np.array(corners, np.float64)
    PolygonSet([corners]).contains_points(points)
    find_line_crossings(points, points, points[:2])
    nearest_neighbours(corners, 1)
    collectiveness(corners, corners, k=1, z=0.99)


def format_type(value):
    """Return an expression for `value`, a Numba type or a sequence of them."""
    if isinstance(value, types.BaseTuple):
        arguments = [format_type(list(value))]
        if isinstance(value, types.BaseNamedTuple):
            tuple_class = value.instance_class
            arguments.append(f"resolve_name('{tuple_class.__module__}:{tuple_class.__name__}')")
        return f"BaseTuple.from_types({', '.join(arguments)})"
    if isinstance(value, list):
        return f"[{', '.join(map(format_type, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(format_type, value))},)"
    if type(value) is types.Array and value.mutable and value.aligned:
        return f"Array({value.dtype!r}, {value.ndim}, {value.layout!r})"
    return repr(value)


@cache
def find_call_tree(kernel):
    """Return the Python functions of `kernel` and of everything jitted that it calls."""
    function = kernel.py_func
    callees = filter(is_jitted, map(function.__globals__.get, function.__code__.co_names))
    return frozenset({function}.union(*map(find_call_tree, callees)))


def estimate_compile_cost(kernel):
    return sum(len(function.__code__.co_code) for function in find_call_tree(kernel))


def render_signatures():
    """Return the text of `kernel_signatures.txt`."""
    kernels = find_entry_kernels()
    call_camera_kernels()
    if uncalled_names := [name for name, kernel in kernels.items() if not kernel.signatures]:
        sys.exit(f"call_camera_kernels() must also call {', '.join(uncalled_names)}")
    lines = []
    for kernel in sorted(kernels.values(), key=estimate_compile_cost, reverse=True):
        lines.append(f"{get_kernel_name(kernel)} {format_type(kernel.signatures)}\n")
        assert parse_line(lines[-1]) == (kernel, kernel.signatures), lines[-1]
    return "".join(lines)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render_signatures(), encoding="utf-8")
