"""The main stories on real data, with default settings."""

import pandas as pd

from benchmarks.datasets import multi_class_tables, read


def test_tennessee_eastman_learns_three_faults_and_refuses_the_one_that_looks_normal(plant, public_data):
    train, test = multi_class_tables(public_data, "tennessee_eastman")

    def faults(table, *numbers):
        return table[
            table["target"].str.startswith(tuple(f"fault{each:02}" if each else "normal" for each in numbers))
        ]

    plant.run(
        "train", faults(train, 0, 1, 2, 4), "--target", "target", "--ignore", "run", "--ignore", "sample"
    )
    for number in (6, 7, 14):
        plant.update(faults(train, number))
        assert plant.manifest.method == "increment"
    assert plant.evaluate(faults(test, 0, 1, 2, 4, 6, 7, 14))["accuracy"] >= 0.98
    verdict = plant.update(faults(train, 3), status=3).out.split("Rejected")[1]
    assert "'normal'" in verdict and "'fault03" in verdict and plant.status["version"] == 4
    before = plant.snapshot()
    plant.update(faults(train, 3))
    assert plant.snapshot() == before


def test_letter_grows_to_within_reach_of_a_full_retrain(plant, public_data):
    train, test = multi_class_tables(public_data, "letter")
    letters = sorted(train["target"].unique())
    first = train[train["target"].isin(letters[:13])]
    plant.run("train", first, "--target", "target", "--set", "replay_min_per_class=10")
    for letter in letters[13:]:
        plant.update(train[train["target"] == letter])
    grown = plant.evaluate(test)["accuracy"]
    plant.run("train")
    print(
        f"grown {grown:.4f}, retrained {plant.evaluate(test)['accuracy']:.4f}",
        *(each["text"] for each in plant.status["history"]),
        sep="\n",
    )
    assert grown >= plant.evaluate(test)["accuracy"] - 0.025


def test_loans_train_as_they_are(plant, public_data):
    path = public_data / "loan_approval.csv.gz"
    plant.run("train", path, "--target", "target", "--kind", "id3")
    assert "Loan_ID" not in plant.status["features"]
    answers = plant.predict(path)
    assert (
        answers["repairs"].str.contains("no reading|empty").sum()
        == 134
        == plant.status["rows"]["quarantined"]
    )
    assert answers["prediction"].isin(pd.unique(read(public_data, "loan_approval")["target"])).all()
