import dataclasses

from driftwatch import results
from scripts.make_command_docs import PAGE, page


def test_the_page_of_commands_is_current():
    assert PAGE.read_text() == page(), "run python scripts/make_command_docs.py"


def test_the_page_of_formats_names_every_field_of_a_result():
    text = PAGE.with_name("formats.md").read_text()
    records = "WindowResult Rows JointResult ColumnResult PairResult SkippedColumn PartitionResult SegmentResult"
    records += " ExampleRow WindowSpan Incident Running"
    for record in [*records.split(), "Inspection", "ColumnSensitivity", "SuspectWindow", "Explanation", "ColumnSet"]:
        fields = [field.name for field in dataclasses.fields(getattr(results, record))]
        assert [name for name in fields if not name.startswith("_") and f"`{name}`" not in text] == []
