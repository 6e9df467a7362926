import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.errors import InvalidError
from labd.labels.factors import read_factors


def column(cells, name="x", delimiter=";"):
    text = f"file{delimiter}{name}\n" + "".join(f'{row}.jpg{delimiter}"{cell}"\n' for row, cell in enumerate(cells))
    return [values.get(name) for values in read_factors(text.encode()).values()]


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["file", " FILE ", "File name", "Image"]),
    st.sampled_from([[], [["Lighting test, May"], []], [["sep=;"]]]),
)
def test_a_sheet_reads_the_same_however_it_was_saved(delimiter, mark, encoding, ending, file, titles):
    rows = [["Colour", file, "Exposure (s)", "Patch", ""], ["Warm White", "grün.jpg ", f" 0{mark}5", "None", ""]]
    rows += [[], ["", "", "", ""], ["dusk", "b.jpg", f"1{mark}125"], ["2700 k", "c.jpg", "", "7"], ["Total", "", "9"]]
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator=ending).writerows(titles + rows)
    assert read_factors(stream.getvalue().encode(encoding)) == {
        "grün.jpg": {"color": "warm-white", "exposure_s": 0.5, "patch": "none"},
        "b.jpg": {"color": "dusk", "exposure_s": 1.125},
        "c.jpg": {"color": "2700K", "patch": "7"},
    }


def test_a_column_is_numbers_only_if_all_its_cells_are():
    assert column(["1", "", "-2,5", "1E-03", "1.234,5", "12 000"]) == [1, None, -2.5, 0.001, 1234.5, 12000]
    assert column(["1.234"], delimiter=",") == [1.234]
    assert column(["1", "none", "inf"]) == ["1", "none", "inf"]
    assert column(["\N{FULLWIDTH DIGIT TWO}", "NaN", "n/a"]) == [2, None, None]
    assert column(["10³", "gru\u0308n"]) == ["10³", "grün"]
    assert column(["10³"]) == ["10³"]
    assert column(["0,5 lx", "300"], "lux") == [0.5, 300]
    assert column(["low", "high"], "level") == ["low", "high"]
    assert column(["12345678901234567890"]) == ["12345678901234567890"]
    assert column(["50%", "off", "100"], "level") == [50, 0, 100]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file;lux\na;5\nb;1.234", 'line 3, column "lux": "1.234" could be 1.234 or 1234'),
        ("file;lux\na;0,5\nb;1.234", "could be"),
        ('file,lux\na,"1,234"', "could be"),
        ("file,lux\na,1,5", 'line 2: "5" is in a column with no name'),
        ("file,lux\na,1\na,2", 'lines 2 and 3 both give "a"'),
        ("file,lux\n,1", "line 2 has values but names no file"),
        ('file,x\na,"1\nb,2\n', "line 2: a quoted cell runs on"),
        ("file,Lux,lux\na,1,2", "given twice"),
        ("\nfile,Camera\na,1", 'line 2: column "Camera": "camera" is a column of the result tables'),
        ("photo,lux\na,1", "no header"),
        ("", "no header"),
        ("file,lux\na,5\nb,about 7", 'line 3, column "lux": "about 7" is not a number'),
        ("file;lux\na;1.300 lx", "could be"),
        ("file,x\na,#DIV/0!", "a formula that failed"),
        ("file,x\na,b\0", "line 2: .* has a control character"),
        ("file,lux", "no row follows"),
        ("file,lux\n,fc\na,1", 'line 2: the column "lux" is in lx, but the row of units says "fc"'),
        ("file,exposure_us\n-,[ms]\na,1", 'the column "exposure_us" is in us'),
        ("file,coat\n,green\na,red", "line 2 has values but names no file"),
        ("file,x\ngrün,1", "line 2: this is not UTF-8"),
        ("PK\3\4", "workbook"),
    ],
)
def test_doubtful_input_is_refused_by_line_and_value(text, message):
    with pytest.raises(InvalidError, match=message):
        read_factors(text.encode("cp1252"))


def test_a_word_is_one_value_whatever_its_case():
    found = read_factors(b"file,coat\na.jpg,Green\nb.jpg,GREEN\nc.jpg,green\nd.jpg,sand\n")
    assert [row["coat"] for row in found.values()] == ["Green", "Green", "Green", "sand"]


def test_a_cell_may_repeat_its_headings_unit_but_no_other():
    assert column(["120 cm", "120", "80,5CM", "n/a"], "distance_cm") == [120, 120, 80.5, None]
    assert column(["30°", "-15 deg"], "tilt_deg") == [30, -15]
    assert column(["120 cm", "1 mm"], "distance_m") == ["120 cm", "1 mm"]
    assert column(["local-7cm"], "patch_cm") == ["local-7cm"]


def test_remarks_are_no_factor():
    assert read_factors(b"file,Notes,lux,comment\na.jpg,a bit blurred,5,#REF!\n") == {"a.jpg": {"lux": 5}}


@pytest.mark.parametrize("units", [",lx,µs,cm,", "-,[lux],(us),cm,-", "Unit,lx,,furlongs,name", ",-,-,-,"])
def test_a_row_of_units_under_the_header_is_no_data(units):
    text = f"file,lux,exposure_us,distance,size\n{units}\na.jpg,12.5,7800,120,m\n"
    assert read_factors(text.encode()) == {"a.jpg": {"lux": 12.5, "exposure_us": 7800, "distance": 120, "size": "m"}}
