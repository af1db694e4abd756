import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from nablafit import Problem, ProblemError
from nablafit.data.files import read_columns
from nablafit.problem.driven import task_of

T = 0.1 * np.arange(40)
U, Y = np.sin(T), np.cos(T)
FRAME = pd.DataFrame({"t": T, "u": U, "y": Y})


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.update(u=U, y=Y)
        file.attrs["dt"] = 0.1


def write_workbook(path):
    book = openpyxl.Workbook()
    for row in [["Rig 2"], [], ["t", " u ", "y", "note"], *FRAME.to_numpy().tolist()]:
        book.active.append(row)
    book.save(path)


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", index=False),
    "a.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "a.xlsx": write_workbook,
    "a.parquet": FRAME.to_parquet,
    "a.npz": lambda path: np.savez(path, t=T, u=U[None], y=Y[:, None]),
    "a.mat": lambda path: savemat(path, {"t": T, "u": U, "y": Y[:, None]}),
    "a.h5": write_hdf5,
}


def task(folder, recurrent=None, **data):
    return task_of(Problem(folder, fields=["y(t)"], inputs={"u(t)": {}}, data=[data], recurrent=recurrent or {}))


@pytest.mark.parametrize("name", [*WRITERS, None])
def test_every_format_gives_the_same_record(tmp_path, name):
    if name:
        WRITERS[name](tmp_path / name)
    found = task(tmp_path, **({"file": name} if name else {"table": FRAME}), rows=[2, 40])
    (record,) = found.records["train"]
    assert found.dt == pytest.approx(0.1)
    np.testing.assert_allclose(
        np.append(record.inputs, record.outputs, axis=1), np.column_stack([U, Y])[2:], atol=1e-14
    )


def test_matlab_cells_and_structs(tmp_path):
    cells = np.empty(2, dtype=object)
    cells[:] = [np.array([U, Y]), np.column_stack([Y, U])]
    savemat(tmp_path / "v5.mat", {"runs": cells, "log": {"speed": U}})
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        parts = [file.create_dataset(f"#refs#/{n}", data=cell.T).ref for n, cell in enumerate(cells)]
        file.create_dataset("runs", data=[parts], dtype=h5py.ref_dtype)
        file["log/speed"] = U[:, None]
    for name in ("v5.mat", "v73.mat"):
        found = read_columns(tmp_path / name, ["runs[0][0]", "runs[1][1]", "log.speed"])
        np.testing.assert_array_equal(list(found.values()), [U, U, U])
        for column, message in (("runs", "more than one"), ("runs[2]", "no entry"), ("log.sped", "`speed`")):
            with pytest.raises(ProblemError, match=message):
                read_columns(tmp_path / name, [column])


def test_folders_and_globs(tmp_path):
    for name in ("train/a.h5", "train/b.h5", "valid/c.h5"):
        (tmp_path / "set [1]" / name).parent.mkdir(parents=True, exist_ok=True)
        write_hdf5(tmp_path / "set [1]" / name)
    assert {use: len(own) for use, own in task(tmp_path, file="set [1]").records.items()} == {"train": 2, "valid": 1}
    assert len(task(tmp_path / "set [1]", file="*/*.h5").records["train"]) == 3


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npz", "a.mat", "a.h5"])
@pytest.mark.parametrize("content", [b"", b"t,u,y\n" * 50])
def test_a_file_that_is_not_what_its_suffix_says(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ProblemError, match=f"{name}: this cannot be read"):
        task(tmp_path, file=name)


def changed(row, column, value):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (FRAME.drop(index=[7, 8]), {}, "uneven at data row 8"),
        (FRAME.assign(t=T + T**2 / 40), {}, "uneven"),
        (changed(4, "u", None), {}, "data row 5: the input `u` has no value"),
        (changed(4, "y", "OVER"), {}, "line 6, column `y`: `OVER`"),
        (FRAME.drop(columns="u"), {}, "no column `u`"),
        (FRAME.drop(columns="y"), {}, "no column holds a field"),
        (FRAME, {"rows": [0, 99]}, "there are 40"),
        (FRAME, {"recurrent": {"dt": 0.2}}, "time step is 0.1"),
        (FRAME[:25], {}, "needs 10 measurements"),
    ],
)
def test_mistakes_name_the_file_and_the_row(tmp_path, frame, keys, message):
    frame.to_csv(tmp_path / "rig.csv", index=False)
    with pytest.raises(ProblemError, match=f"rig.csv.*{message}"):
        task(tmp_path, file="rig.csv", **keys)


def test_the_sheet_that_has_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    for name, rows in {"one": [[0, 2], [1, "n/a"]], "two": [[5, 6]]}.items():
        sheet = book.create_sheet(name)
        for row in (["Subject", name], [None, "t ", f"level\n({name})"], *([None, *own] for own in rows)):
            sheet.append(row)
    book.save(path := tmp_path / "study.xlsx")
    np.testing.assert_array_equal(read_columns(path, ["t", "level (one)"])["level (one)"], [2, np.nan])
    assert read_columns(path, ["t"], sheet="two")["t"] == [5]
    with pytest.raises(ProblemError, match="`one`, `two` all have"):
        read_columns(path, ["t"])
    with pytest.raises(ProblemError, match="no sheet `three`"):
        read_columns(path, ["t"], sheet="three")


def test_a_row_of_dashes_is_not_a_measurement(tmp_path):
    (path := tmp_path / "units.csv").write_text("t,y\n0,1\n-,-\n1,2\n")
    with pytest.raises(ProblemError, match="`-`"):
        read_columns(path, ["t", "y"])
