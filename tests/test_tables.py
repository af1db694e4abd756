import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nablafit import ProblemError
from nablafit.data.files import read_columns
from nablafit.data.tables import write_columns


def read(tmp_path, text, names=("x", "t"), encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return {name: values.tolist() for name, values in read_columns(tmp_path / "table.csv", names).items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "x,t\n-0.5,1e-3\n2,40\n",
        "t , x\r\n0.001 , -0.5\r\n\r\n40 , 2",
        "x;t;Größe\n-0,5;1,0E-03;groß\n2;40;\n;;\n",
        "Run 3, in µm\n# a note\nx\tt\n-0.5\t0.001\n# another\n2\t40\n",
        '"x","t",\r"-0,5","0,001",\r"2","40",\r',
        "# x,t\n-.5,.001\n+2,40.\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding=encoding) == {"x": [-0.5, 2], "t": [0.001, 40]}


def test_one_column_of_decimal_commas(tmp_path):
    assert read(tmp_path, "t\n0,5\n1,25\n", ["t"]) == {"t": [0.5, 1.25]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,T\n1,2\n", "no column `t`. Did you mean `T`"),
        ("1,2\n3,4\n", "header row"),
        ("", "header row"),
        ("x,t\n1,2\n3,oops\n", "line 3, column `t`: `oops`"),
        ("x,t\n#DIV/0!,2\n", "line 2, column `x`: `#DIV/0!`"),
        ("x,t\n1,5,2,5\n", "line 2 has more cells"),
        ("x,t,x\n1,2,3\n", "two columns"),
        ("x;t\n1,234;2\n", "decimals or thousands"),
        ("x;t\n1.234;2,5\n", "`1.234` is not a number"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ProblemError, match=f"table.csv.*{message}"):
        read(tmp_path, text)


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=20))
def test_written_columns_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    with path.open("w", newline="") as file:
        write_columns(file, {"row": np.arange(len(values), dtype=float), "u(1, t)": np.array(values)})
    np.testing.assert_array_equal(read_columns(path, ["u(1, t)"])["u(1, t)"], values)
