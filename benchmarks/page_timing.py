"""The time from opening each view of the page in Chromium until it shows its data."""

import time
from statistics import median

from testkit.browser import launch_chromium

REPEATS = 3
VIEW_SELECTORS = {
    "": ".tile .people",
    "cameras/{camera}": ".speed .curve[d*=L]",
    "cameras/{camera}?range=2592000": ".speed .curve[d*=L]",
    "events": "a.event",
    "events/{camera}/{event_id}": ".similar a",
    "report": "a.button.primary",
    "setup/{camera}": "[aria-label='Zone name']",
    "setup/{camera}/alerts": "main input[type=number]",
}
"""By route, an element that exists once the view's data has arrived."""


def time_views(daemon, names):
    """Return the median seconds by route. Each load starts with an empty browser cache."""
    headers = {"Authorization": daemon.http.headers["Authorization"]}

    def time_view(browser, route, selector):
        with browser.new_context(extra_http_headers=headers) as context:
            page = context.new_page()
            start_s = time.perf_counter()
            page.goto(f"{daemon.url}/#/{route.format(**names)}", wait_until="commit")
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
            return time.perf_counter() - start_s

    with launch_chromium() as browser:
        return {
            route: median(time_view(browser, route, selector) for _ in range(REPEATS))
            for route, selector in VIEW_SELECTORS.items()
        }
