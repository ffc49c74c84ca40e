import math

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from streamd.daemon.cameras.counters import Histogram
from streamd.daemon.exposition import format_family


def parse_samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def format_with_library(family):
    class SingleFamilyCollector:
        def collect(self):
            return [family]

    registry = CollectorRegistry()
    registry.register(SingleFamilyCollector())
    return generate_latest(registry).decode()


@given(st.text('a"\\\n%{},= Φ', min_size=1), st.floats(allow_nan=False) | st.booleans())
def test_gauge_equals_library_output(label_value, value):
    family = GaugeMetricFamily("g", "Help.", labels=["camera"])
    family.add_metric([label_value], value)
    text = format_family("g", "gauge", "Help.", ["camera"], [(label_value, value), ("b", None)])
    assert parse_samples(text) == parse_samples(format_with_library(family))


def test_histogram_equals_library_output():
    histogram = Histogram((0.5, 1.0))
    for value in (0.25, 0.5, 0.75, 2):
        histogram.observe(value)
    family = HistogramMetricFamily("h", "Help.", labels=["camera"])
    family.add_metric(["a"], [("0.5", 2), ("1.0", 3), ("+Inf", 4)], 3.5)
    text = format_family("h", "histogram", "Help.", ["camera"], [("a", histogram)])
    assert text == format_with_library(family)


def test_sample_without_labels():
    assert format_family("g", "gauge", "Help.", [], [(math.nan,)]).endswith("\ng NaN\n")
