"""Reports and status pages: HTML without scripts, which needs no network.

The compiled code is imported with the first picture, so a monitor that nobody looks at never pays.
"""

from driftwatch.outputs.html.documents import (
    monitor_page,
    monitor_report,
    notebook_view,
    overview_page,
    result_page,
    sign_in_page,
    write_page,
)
from driftwatch.outputs.html.history import History
from driftwatch.outputs.html.plain import notebook_text
from driftwatch.outputs.html.views import MonitorView

__all__ = [
    "History",
    "MonitorView",
    "monitor_page",
    "monitor_report",
    "notebook_text",
    "notebook_view",
    "overview_page",
    "result_page",
    "sign_in_page",
    "write_page",
]
