import datetime
import pickle
import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from rmsle_trick import TableEncoder

NAN = np.nan


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def make_table(request):
    return lambda cells: request.param({"c": list(cells)})


def encode(table):
    return TableEncoder("tree").fit_transform(table)


DATES = pd.to_datetime(["2024-01-31 15:30", "2023-05-02 00:05", "2024-11-12 12:00"])
DATE_FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%A, %d %B %Y",
]


@pytest.mark.parametrize("time_format", ["", " %H:%M", " %H:%M:%S", " %I:%M %p"])
@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_date_text_equals_a_datetime_column(make_table, date_format, time_format):
    dates = DATES if time_format else DATES.normalize()
    table = make_table([*dates.strftime(date_format + time_format), None])
    reference = make_table([*dates.to_pydatetime(), None])
    expected = encode(reference)
    assert_array_equal(encode(table), expected)
    assert_array_equal(TableEncoder("tree").fit(table).transform(reference), expected)
    encoder = TableEncoder("tree").fit(reference)
    if date_format[:5] in ("%d/%m", "%m/%d", "%d.%m"):
        with pytest.raises(ValueError, match="at fit did not show the order"):
            encoder.transform(table)
    else:
        assert_array_equal(encoder.transform(table), expected)


def test_calendar_parts_are_those_that_vary(make_table):
    encoder = TableEncoder("tree")
    actual = encoder.fit_transform(make_table(["2024-01-31 15:30", "2024-03-01 06:00"]))
    assert encoder.get_feature_names_out().tolist() == ["c", "c_hour", "c_weekday"]
    assert_allclose(actual, [[0, 15.5, 2], [29 + 14.5 / 24, 6, 4]])
    actual = encoder.fit_transform(make_table(["2023-01-01", "2023-12-01"]))
    assert encoder.get_feature_names_out().tolist() == ["c", "c_weekday", "c_month"]
    assert_array_equal(actual[:, -1], [1, 12])
    actual = encoder.fit_transform(make_table(["2023-01-31", "2024-03-01"]))
    assert encoder.get_feature_names_out()[-2:].tolist() == ["c_day_of_year", "c_year"]
    assert_array_equal(actual[:, -2:], [[31, 2023], [61, 2024]])


@pytest.mark.parametrize(
    "cells",
    [
        ["1/31/24", "5/2/23", "11/12/24"],
        ["20240131T000000", "20230502T000000", "20241112T000000"],
        ["2024-01-31", "2 May 2023", "2024-11-12 00:00"],
        [datetime.date(2024, 1, 31), "2023-05-02", pd.Timestamp("2024-11-12")],
        DATES.to_period("D"),
    ],
)
def test_mixed_and_compact_dates(cells):
    expected = encode(pd.DataFrame({"c": DATES.normalize()}))
    assert_array_equal(encode(pd.DataFrame({"c": cells})), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["06:30", "18:00"], [6.5, 18]),
        (["6:30 AM", "6:00 PM"], [6.5, 18]),
        ([datetime.time(6, 30), datetime.time(18)], [6.5, 18]),
    ],
)
def test_times_of_day_give_the_hour(make_table, cells, expected):
    assert_array_equal(encode(make_table(cells))[:, 1], expected)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "Europe/Berlin"])
def test_zoned_dates_use_local_time_and_the_zone_of_fit(make_table, zone):
    dates = DATES.tz_localize(zone)
    expected = encode(make_table(DATES.to_pydatetime()))
    text = make_table(date.isoformat() for date in dates)
    encoder = TableEncoder("tree").fit(make_table(dates.to_pydatetime()))
    assert_array_equal(encode(text), expected)
    assert_array_equal(encoder.transform(text), expected)
    in_tokyo = dates.tz_convert("Asia/Tokyo")
    assert_array_equal(
        encoder.transform(make_table(in_tokyo.to_pydatetime())), expected
    )
    assert_array_equal(encoder.transform(make_table(map(str, in_tokyo))), expected)


@pytest.mark.parametrize(
    "cells", [["01/02/2024", "03/04/2024"], ["31/01/2024", "01/31/2024", "01/02/2024"]]
)
def test_ambiguous_day_order_is_refused(make_table, cells):
    with pytest.raises(ValueError, match=r"Column 'c' is ambiguous .* day-first"):
        encode(make_table(cells))


def test_day_order_of_fit_applies_unless_the_column_contradicts_it(make_table):
    encoder = TableEncoder("tree").fit(make_table(["31/01/2024", "01/01/2024"]))
    assert encoder.transform(make_table(["01/02/2024"]))[0, 0] == 31
    assert encoder.transform(make_table(["01.02.24"]))[0, 0] == 31
    month_first = ["01/02/2024", "01/31/2024", "01/30/2024", "01/29/2024"]
    for cells in (month_first, month_first[:2]):
        with pytest.raises(ValueError, match="'01/31/2024' contradicts the order"):
            encoder.transform(make_table(cells))


def test_a_leading_two_digit_year_is_refused(make_table):
    with pytest.raises(ValueError, match="may start with the year or the day"):
        encode(make_table(["24-01-31", "24-02-01", "24-02-15"]))


def test_months_are_dates(make_table):
    expected = encode(make_table(["2024-01-01", "2024-11-01"]))
    assert_array_equal(encode(make_table(["01/2024", "11/2024"])), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.5", " 3 ", "-1e3", "NA", "", None], [12.5, 3, -1000, NAN, NAN, NAN]),
        (["1,234", "987"], [1234, 987]),
        (["1,234", "1,234,567.5", "12,34,567"], [1234, 1234567.5, 1234567]),
        (["1.234,5", "0,25", "1,234"], [1234.5, 0.25, 1.234]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["$12", "-$1,300.50", "7", "($5)"], [12, -1300.5, 7, -5]),
        (["$221,900", "$538,000"], [221900, 538000]),
        (["998 CC", "1582 cc"], [998, 1582]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["\uff11\uff12\uff0e\uff15", "3", "1\u00a0000"], [12.5, 3, 1000]),
        (["1998.5", "2001.3", "3735.1"], [1998.5, 2001.3, 3735.1]),
        (["950 €", "1.200 €", "12.500 €"], [950, 1200, 12500]),
        (["1.234 kg", "2.500 kg"], [1.234, 2.5]),
        (["USD 12.50", "usd 3"], [12.5, 3]),
        (["1 year", "2 years"], [1, 2]),
        (["12%", "0.5%"], [12, 0.5]),
        (["TRUE", "false"], [1, 0]),
        ([Decimal("1.5"), None], [1.5, NAN]),
        ([datetime.timedelta(minutes=2), None], [120, NAN]),
    ],
)
def test_numbers_in_any_notation(make_table, cells, expected):
    assert_array_equal(encode(make_table(cells)), np.float32(expected)[:, None])


def test_a_bare_number_is_ambiguous_after_percentages(make_table):
    encoder = TableEncoder().fit(make_table(["12%", "50%"]))
    with pytest.raises(ValueError, match="without a unit is ambiguous"):
        encoder.transform(make_table([0.12]))


def test_widely_mixed_offsets_are_read_in_utc(make_table):
    mixed = make_table(["2024-01-31T10:00+09:00", "2024-02-20T10:00-05:00"])
    assert_array_equal(encode(mixed)[:, 1], [1, 15])


def test_an_ambiguous_comma_is_refused_unless_fit_resolved_it(make_table):
    with pytest.raises(ValueError, match=r"Column 'c' is ambiguous.*'1,234'"):
        encode(make_table(["1,234", "5,678"]))
    for cells, expected in (["1,5", "2"], 1.234), (["1,500.5", "2"], 1234):
        encoder = TableEncoder("tree").fit(make_table(cells))
        assert_allclose(encoder.transform(make_table(["1,234"])), expected)


def test_each_unit_gets_its_own_feature(make_table):
    encoder = TableEncoder("tree")
    actual = encoder.fit_transform(make_table(["8.6 Lakh", "21 Lakh", "1.3 Cr"]))
    assert_allclose(actual, [[8.6, NAN], [21, NAN], [NAN, 1.3]], rtol=1e-6)
    assert encoder.get_feature_names_out().tolist() == ["c", "c_cr"]
    with pytest.raises(ValueError, match=r"Column 'c' had the units .* ambiguous"):
        encoder.transform(make_table([8.6]))


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "98178"],
        ["A12", "B7"],
        ["12A", "12B", "3C"],
        ["May", "June"],
        [*"SML" * 9, *map(str, range(30, 50))],
    ],
)
def test_codes_stay_categories(make_table, cells):
    assert TableEncoder().fit(make_table(cells)).kinds_ == {"c": "category"}


@pytest.mark.parametrize("cell", ["#DIV/0!", "?", "ca. 27.9", "27.9 kg"])
def test_an_invalid_cell_is_missing_with_one_warning(make_table, cell):
    encoder = TableEncoder("tree")
    with pytest.warns(UserWarning, match="Column 'c' holds numbers") as caught:
        actual = encoder.fit_transform(make_table([*map(str, range(30)), cell]))
    assert_array_equal(actual[:, 0], [*range(30), NAN])
    (warning,) = caught
    assert repr(cell) in str(warning.message)
    assert warning.filename == __file__
    assert_array_equal(encoder.transform(make_table([cell, "NA"])), [[NAN], [NAN]])


@pytest.mark.parametrize(
    ("fit_cells", "cells"),
    [
        ([1.5, 2.5], ["low", "high", "3"]),
        ([1.5, 2.5], list(DATES.to_pydatetime())),
        (["998 CC", "1200 CC"], ["1.2 L"]),
        (["2024-01-31", "2024-02-29"], ["soon", "later"]),
        (["2024-01-31", "2024-02-29"], [45000]),
        (["male", "female"], [0, 1]),
    ],
)
def test_a_column_that_changed_kind_is_refused(make_table, fit_cells, cells):
    encoder = TableEncoder().fit(make_table(fit_cells))
    with pytest.raises(ValueError, match="Column 'c' "):
        encoder.transform(make_table(cells))


@pytest.mark.parametrize("cells", [["?"] * 60, ["?", "-", "x", "tbd"] * 2])
def test_placeholders_and_rare_words_leave_a_column_numeric(make_table, cells):
    with pytest.warns(UserWarning, match=f"except for {len(cells)} cells"):
        encoder = TableEncoder().fit(make_table([*map(str, range(80)), *cells]))
    assert encoder.kinds_ == {"c": "number"}


def test_a_few_invalid_cells_at_transform_get_a_warning(make_table):
    encoder = TableEncoder("tree").fit(make_table([1.5, 2.5]))
    with pytest.warns(UserWarning, match=r"1 cell \('\?'\)"):
        actual = encoder.transform(make_table(["1", "?", "$3"]))
    assert_array_equal(actual[:, 0], [1, 2, 3])  # 2 is the median at fit.


def test_spellings_of_a_label_are_one_category(make_table):
    encoder = TableEncoder("tree")
    cells = ["male", "Male ", "Z\u00fcrich", "zu\u0308rich", " ", None]
    assert_array_equal(
        encoder.fit_transform(make_table(cells)).T, [[0, 0, 1, 1, NAN, NAN]]
    )
    assert_array_equal(encoder.transform(make_table(["MALE", "NA"])), [[0], [NAN]])


def test_tree_codes_rise_with_the_target(make_table):
    encoder, y = TableEncoder("tree"), [5, 1, 9] * 20
    actual = encoder.fit_transform(make_table("abc" * 20), y)
    assert encoder.get_categories() == {0: ["b", "a", "c"]}
    assert_array_equal(actual[:3, 0], [1, 0, 2])


def test_a_code_matches_after_a_reader_made_it_a_number(make_table):
    encoder = TableEncoder("tree").fit(make_table(["01234", "98178"]))
    assert_array_equal(encoder.transform(make_table([98178.0, 1234.0]))[:, 0], [1, 0])


def make_names(row_count):
    rng = np.random.default_rng(0)
    brands, models = rng.integers(4, size=row_count), rng.integers(10, size=row_count)
    names = [
        f"{'ABCD'[brand]} {'klmnopqrst'[model]} {index}"
        for index, (brand, model) in enumerate(zip(brands, models, strict=True))
    ]
    return names, brands + 0.1 * models


def test_an_unseen_name_gets_the_mean_of_its_leading_words(make_table):
    names, y = make_names(2000)
    encoder = TableEncoder("tree").fit(make_table(names), y)
    assert encoder.kinds_ == {"c": "text"}
    actual = encoder.transform(make_table(["d T new", "D new", "new", None]))[:, 0]
    assert_allclose(actual, [3.9, 3.45, y.mean(), y.mean()], atol=0.05)


def test_an_unseen_address_gets_the_mean_of_its_last_word(make_table):
    cells = [f"street{index}, {('Bern', 'Oslo')[index % 2]}" for index in range(200)]
    encoder = TableEncoder("tree").fit(make_table(cells), np.arange(200) % 2)
    assert encoder.get_feature_names_out().tolist() == ["c", "c_last_word"]
    actual = encoder.transform(make_table(["new, Bern", "new, Oslo", "new, Rome"]))
    assert_allclose(actual, [[0.5, 0], [0.5, 1], [0.5, 0.5]], atol=0.01)


def test_a_rows_own_target_is_not_in_its_features(make_table):
    rng = np.random.default_rng(0)
    identifiers = np.arange(9000) // 6
    shared, noise = rng.normal(size=1500)[identifiers], rng.normal(size=9000)
    table = make_table(f"id{identifier}" for identifier in identifiers)
    feature = TableEncoder("tree").fit_transform(table, shared + noise)[:, 0]
    assert np.corrcoef(feature, shared)[0, 1] > 0.6
    assert abs(np.corrcoef(feature, noise)[0, 1]) < 0.06


def test_means_use_weights_and_the_log_of_a_raw_target(make_table):
    table = make_table(f"id{index % 60}" for index in range(600))
    log_y = np.arange(600) % 60 / 6
    y, weights = np.expm1(log_y), np.ones(600)
    y[:60], weights[:60] = 1e9, 0
    encoder = TableEncoder("tree").fit(table, y, weights)
    assert_allclose(encoder.transform(table)[:, 0], log_y, atol=0.01)


def test_without_a_target_text_is_its_frequency(make_table):
    table = make_table([f"id{index}" for index in range(60)] + ["id0"] * 40)
    assert_allclose(encode(table)[:2, 0], [0.41, 0.01])


MIXED = {
    "city": ["a", "b", None, "a"],
    "size": [None, 1, 2, 6],
    "open": [True, False, None, True],
    "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 20)],
    "empty": [NAN] * 4,
}


@pytest.mark.parametrize("output", ["linear", "tree"])
@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(MIXED).convert_dtypes(),
        pd.DataFrame(MIXED).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(MIXED).astype({"city": "category", "day": "datetime64[ns]"}),
        pd.DataFrame(MIXED).astype(object),
        pl.DataFrame(MIXED).cast({"city": pl.Categorical}),
        pl.DataFrame(MIXED).cast({"city": pl.Enum(["a", "b"])}),
        pa.table(MIXED),
        pl.DataFrame(MIXED).to_dicts(),
        pd.DataFrame(MIXED).to_numpy().tolist(),
    ],
    ids=lambda table: type(table).__module__,
)
def test_every_container_is_encoded_alike(table, output):
    encoder = TableEncoder(output)
    expected = encoder.fit_transform(pd.DataFrame(MIXED))
    assert_array_equal(TableEncoder(output).fit_transform(table), expected)
    assert_array_equal(encoder.transform(table), expected)


def test_linear_output_is_imputed_scaled_and_named():
    encoder = TableEncoder(kinds={"day": "drop", "open": "drop"})
    frame = encoder.set_output(transform="pandas").fit_transform(pd.DataFrame(MIXED))
    assert list(frame) == ["city_a", "city_b", "size", "size_missing", "empty"]
    assert encoder.source_indices_.tolist() == [0, 0, 1, 1, 4]
    assert_array_equal(frame["city_a"], [1, 0, 0, 1])
    expected = StandardScaler().fit_transform([[NAN], [1], [2], [6]])
    assert_allclose(frame[["size"]], np.nan_to_num(expected))
    assert_array_equal(frame["size_missing"], [1, 0, 0, 0])
    assert_array_equal(frame["empty"], 0)


def test_kinds_override_the_inferred_ones():
    table = pd.DataFrame({"shop": [30, 10, 20], "code": ["01", "02", "10"]})
    encoder = TableEncoder("tree", kinds={"shop": "category", "code": "number"})
    assert_array_equal(encoder.fit_transform(table), [[2, 1], [0, 2], [1, 10]])
    assert encoder.get_categories() == {0: ["10", "20", "30"]}


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"output": "dense"}, [[1]], "output must be .* got 'dense'"),
        ({"kinds": {"b": "date"}}, [{"a": 1}], "kinds names 'b'"),
        ({"kinds": {"a": "money"}}, [{"a": 1}], r"kinds\['a'\] must be one of"),
        ({}, [{"a": 1, "b": np.inf}], "infinity in column 'b'"),
        ({"output": "tree"}, [{"a": 1e300}], "infinity in column 'a'"),
        ({}, [{"a": [1]}, {"a": [2]}], "Column 'a' has cells of type list"),
        ({}, pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        ({}, pd.DataFrame({"a": []}), "X needs a row"),
        ({"kinds": {"a": "number"}}, [{"a": "ten"}], "none of its 1 cell"),
        ({}, [{"a": "1.234 €"}, {"a": "5 €"}], "may mark decimals or thousands"),
        ({}, {"a": 1}, r"Pass one record as \[X\]"),
        ({}, sparse.eye(2), "not sparse"),
    ],
)
def test_invalid_arguments_are_refused(params, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TableEncoder(**params).fit_transform(X)


def test_identifiers_take_little_memory_and_storage():
    identifiers = np.arange(40_000) // 2
    table = pd.DataFrame({"id": identifiers.astype(str)}).radd("id")
    encoder = TableEncoder()
    tracemalloc.start()
    actual = encoder.fit_transform(table, identifiers % 7)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual.shape == (40_000, 1)
    assert peak_bytes < 200 * 40_000
    assert len(pickle.dumps(encoder)) < 13 * 20_000


@pytest.mark.parametrize("output", ["linear", "tree"])
def test_passes_the_estimator_checks(output):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The checks provoke warnings on purpose.
        results = check_estimator(TableEncoder(output), on_fail=None, on_skip=None)
    assert len(results) > 30
    assert [r for r in results if r["status"] == "failed"] == []
