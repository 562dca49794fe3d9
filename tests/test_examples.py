import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rmsle_trick import LogTargetRegressor

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name, directory, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def get_output(*arguments):
    result = run_example(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def parse_numbers(text, label):
    """Return the numbers on the first line that holds `label`, after the label."""
    line = re.search(f"{label}(.*)", text)[1]
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", line)]


def test_quickstart(tmp_path):
    text = get_output("quickstart", tmp_path)
    assert parse_numbers(text, "\nRMSLE")[0] < 0.14
    assert "Half of the predictions are within" in text
    assert "blend" in text
    assert (
        parse_numbers(text, "log target:")[0]
        < parse_numbers(text, "raw target:")[0] / 2
    )
    assert "This one: city x" in text


@pytest.mark.parametrize(
    ("name", "stem", "columns", "label", "limit"),
    [
        ("house_prices", "house_prices", ["Id", "SalePrice"], "\nblend", 0.125),
        ("tune_bike_demand", "kaggle_bike", ["datetime", "count"], "RMSLE", 0.28),
    ],
)
def test_submissions(tmp_path, data_directory, name, stem, columns, label, limit):
    train, test = (data_directory / f"{stem}_{part}.csv" for part in ("train", "test"))
    assert parse_numbers(get_output(name, tmp_path, train, test), label)[0] < limit
    submission = pd.read_csv(tmp_path / "submission.csv")
    assert list(submission) == columns
    assert submission[columns[0]].equals(pd.read_csv(test)[columns[0]])
    assert (submission[columns[1]] >= 0).all()


@pytest.mark.parametrize("name", ["bike_hour.csv", "kaggle_bike_train.csv"])
def test_bike_sharing_reaches_the_published_score(tmp_path, data_directory, name):
    text = get_output("bike_sharing", tmp_path, data_directory / name)
    published, search, *seeds = parse_numbers(text, "log target")
    assert search == sorted(seeds)[1] <= published == 0.351


def test_insurance_reaches_the_published_score(tmp_path, data_directory):
    text = get_output("insurance", tmp_path, data_directory / "insurance.csv")
    assert parse_numbers(text, "winner:")[0] <= 0.415


def test_error_size_on_the_sample_and_in_kaggles_layout(tmp_path, data_directory):
    sample = data_directory / "ashrae_sample.csv"
    text = get_output("error_size", tmp_path, sample)
    low, high = re.search(r"(\d+)% to (\d+)% WAPE here, with normal", text).groups()
    assert 40 <= int(low) < int(high) <= 50
    assert (tmp_path / "error_size.png").stat().st_size > 10_000
    kaggle = pd.read_csv(sample).assign(timestamp="2016-01-01 00:00:00")
    columns = ["building_id", "meter", "timestamp", "meter_reading"]
    kaggle[columns].to_csv(tmp_path / "train.csv", index=False)
    assert get_output("error_size", tmp_path, "train.csv") == text


def test_demand_band_follows_the_growth(tmp_path, data_directory):
    text = get_output("demand_band", tmp_path, data_directory / "bike_hour.csv")
    coverage, total_bias = parse_numbers(text, "updated weekly")
    assert 87 <= coverage <= 93
    assert abs(total_bias) < 3 < abs(parse_numbers(text, "without updates")[1])
    assert (tmp_path / "demand_band.png").stat().st_size > 10_000


@pytest.mark.parametrize("name", ["bike_sharing", "insurance", "error_size"])
def test_without_the_file_an_example_says_where_to_get_it(tmp_path, name):
    result = run_example(name, tmp_path, "missing.csv")
    assert result.returncode == 1
    assert "https://" in result.stderr


def test_real_refunds_are_refused(data_directory):
    sales = pd.read_csv(data_directory / "retail_daily.csv")
    with pytest.raises(ValueError, match="negative value in 32 rows"):
        LogTargetRegressor().fit(sales.index.to_frame(), sales["net_sales"])
