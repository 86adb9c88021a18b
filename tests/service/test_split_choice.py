import numpy as np
import polars as pl
import pytest
from samples import loans, npz, only, store_sales, visits


def chosen(plan, table, **fields):
    validation = plan(table, **{"target": "y"} | fields)[0].spec["validation"]
    assert (validation["split"] == "random") == (not validation["time"] and not validation["group"])
    return validation["time"], validation["group"]


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=0)


def days(random, rows, start, span):
    return np.datetime64(start) + random.integers(span, size=rows)


@pytest.mark.parametrize("drift", [0, 1])
def test_stores_by_week_are_split_by_time_in_any_order_and_keep_the_store(plan, drift):
    table = store_sales(drift=drift).rename({"store": "store_id"})

    assert chosen(plan, table) == chosen(plan, shuffled(table)) == ("date", None)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("year", 1950 + pl.col("date").rank("dense")),
        ("timestamp", pl.col("date").dt.epoch("s")),
        ("week", pl.col("date").rank("dense")),
    ],
)
def test_numbers_that_date_the_rows_count_as_times(plan, name, times):
    table = store_sales().sort("date").with_columns(date=times).rename({"date": name})

    assert chosen(plan, table) == (name, None)


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (shuffled(visits()), "patient"),
        (shuffled(visits()).drop("age", "height"), "patient"),
        (shuffled(visits()).rename({"patient": "unit"}), "unit"),
        (visits().drop("age", "height").rename({"patient": "unit"}), "unit"),
        (
            visits(20, 30)
            .with_columns(patient=pl.Series(np.repeat([*"abcdefghijklmnopqrst"], 30)))
            .rename({"patient": "lake"}),
            "lake",
        ),
        (visits(patients=400, each=2), "patient"),
        (visits(patients=6, each=100), "patient"),
        (shuffled(visits(patients=5000, each=4)), "patient"),
    ],
    ids=[
        "named",
        "name alone",
        "attributes",
        "rows together",
        "words",
        "left out",
        "few",
        "sampled",
    ],
)
def test_an_entity_that_flatters_is_the_group(plan, table, name):
    assert chosen(plan, table) == (None, name)


def test_grid_sorted_by_a_measurement_is_not_grouped_by_it(plan):
    length, width = np.divmod(np.arange(600), 30)
    table = pl.DataFrame({"length": length, "width": width / 7, "y": length**2 + width / 3})

    assert chosen(plan, table) == (None, None)


def test_measurement_that_similar_rows_share_is_not_a_group(plan):
    random, engine = np.random.default_rng(0), np.arange(600) // 10
    table = pl.DataFrame(random.normal(size=(600, 3))).with_columns(
        power=random.choice(range(50, 400), 60, replace=False)[engine],
        y=random.normal(size=60)[engine] + random.normal(size=600),
    )

    assert chosen(plan, table) == (None, None)
    assert chosen(plan, table.rename({"power": "engine_id"})) == (None, "engine_id")


def test_numbered_weeks_are_the_time_of_stores_but_not_of_patients(plan):
    table = store_sales(drift=0).with_columns(week=pl.col("date").rank("dense")).drop("date")

    assert chosen(plan, shuffled(table)) == ("week", None)
    assert chosen(plan, table.rename({"store": "patient"})) == (None, "patient")


def test_orders_are_not_a_panel_of_their_store_and_date_or_duration(plan):
    random = np.random.default_rng(0)
    store, minutes = random.integers(30, size=900), random.uniform(5, 90, 900)
    y = random.normal(0, 20, 30)[store] + minutes + random.normal(0, 20, 900)
    dates = days(random, 900, "2023-01-01", 700)
    table = pl.DataFrame({"store": store, "date": dates, "delivery_time": minutes, "y": y})

    assert chosen(plan, table) == (None, None)


def test_named_countries_by_year_are_split_by_time(plan):
    random, (country, year) = np.random.default_rng(0), np.divmod(np.arange(1000), 10)
    names = np.array(["".join(random.choice([*"abcdefgh"], 8)) for _ in range(100)])
    y = random.normal(size=100)[country] + random.normal(0, 0.5, 1000)
    table = pl.DataFrame({"country": names[country], "year": 2000 + year, "y": y})

    assert chosen(plan, table) == ("year", None)


def test_dropping_the_entity_does_not_make_its_rows_independent(plan):
    assert chosen(plan, visits(), columns={"patient": {"drop": True}}) == (None, "patient")


def test_patients_seen_on_scattered_days_or_by_their_own_clock_are_grouped(plan):
    seen = days(np.random.default_rng(0), 600, "2020-01-01", 700)
    table = visits().with_columns(visit_date=seen, day=np.arange(600) % 10)

    assert chosen(plan, table) == (None, "patient")


def test_images_that_give_their_subject_away_are_grouped(plan):
    random, subject = np.random.default_rng(0), np.arange(300) // 10
    images = random.integers(200, size=(30, 6, 6))[subject] + random.integers(20, size=(300, 6, 6))
    file = npz(x=images.astype(np.uint8), subject=subject, y=random.integers(2, size=30)[subject])

    assert chosen(plan, file) == (None, "subject")


@pytest.mark.parametrize("seed", range(4))
def test_harmless_dates_categories_and_entities_change_nothing(plan, seed):
    random, table = np.random.default_rng(seed), loans(600, seed)
    born, town = days(random, 600, "1940-01-01", 60 * 365), np.sort(random.integers(25, size=600))
    made, kind = random.integers(2000, 2020, 600), random.integers(20, size=600)
    effect = (
        born.astype(float) / 2 + random.normal(0, 2000, 25)[town] + 500 * made + 3000 * (kind % 3)
    )
    table = table.with_columns(
        amount=table["amount"] + effect,
        birth_date=born,
        d=born,
        year=made,
        town=pl.Series([chr(97 + each) * 4 for each in town]),
        category_id=kind,
        order_date=days(random, 600, "2023-01-01", 365),
        customer=random.integers(100, size=600),
    )

    default, splits = plan(table, **only("amount"))

    declared, same = plan(table, **only("amount"), validation={"split": "random"})
    assert default == declared
    np.testing.assert_equal(vars(splits.folds[0]), vars(same.folds[0]))


@pytest.mark.parametrize("table", [store_sales(), visits(), loans().rename({"amount": "y"})])
def test_resolved_job_can_be_submitted_again_and_random_is_obeyed(plan, table):
    first, _ = plan(table, target="y")

    assert plan(table, **first.spec)[0] == first
    assert chosen(plan, table, validation={"split": "random"}) == (None, None)


def test_rows_without_a_date_are_trained_on_and_never_scored(plan):
    table = store_sales()
    table = table.with_columns(table["date"].scatter(range(0, 2000, 50), None))

    made, splits = plan(table, target="y")

    assert (made.split.rows, made.spec["validation"]["time"]) == (2000, "date")
    assert np.isin(range(0, 2000, 50), splits.folds[0].train).all()
    assert "missing_time" in {warning.code for warning in made.warnings}


def test_split_that_the_job_forbids_is_named_and_refuses_nothing(plan):
    series = store_sales(drift=9)[:100]
    made, _ = plan(series, target="y", validation={"folds": "leave_one_out"})

    (warning,) = (each for each in made.warnings if each.code == "random_split")
    assert (warning.column, made.spec["validation"]["split"]) == ("date", "random")
