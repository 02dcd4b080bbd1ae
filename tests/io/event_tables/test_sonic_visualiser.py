import pytest

from earmark import EarmarkError


@pytest.mark.parametrize(
    "table",
    [
        "1.500000000,2.000000000,3000.5,6000,robin\n",
        "START,END,EXTENT START,EXTENT END,LABEL\n1.5,2,3000.5,6000,robin\n",
        "start,end,low,high,label\n1.5,2,3000.5,6000,robin\n",
        "TIME,VALUE,DURATION,LABEL\n1.5,0,0.5,robin\n1.5,1,0.5,robin\n",
    ],
)
def test_boxes_and_regions_give_their_labels(read_table, table):
    assert read_table(table, "a.csv") == {"a.wav": [(1.5, 2, "robin")]}


@pytest.mark.parametrize(
    "row", ["1.5,7,0.5,robin", "1.5,7,0.5", "1.5,2,3000,6000", "1.5,440,0.5,0.8,robin"]
)
def test_other_layers_without_header_are_rejected(read_table, row):
    with pytest.raises(EarmarkError, match="has no header"):
        read_table(row, "a.csv")
