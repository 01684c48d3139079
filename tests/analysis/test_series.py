import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator
from rdkit.Chem.Scaffolds import MurckoScaffold
from scipy.spatial.distance import cdist
from scipy.stats import binomtest
from support import CORES, analog_table, clusters, real_data, run

import salsa_dr as sd

TABLE = analog_table()


def in_groups(*groups):
    """Return rows that form one series for each list of values, and those values."""
    rows = [[100.0 * n + 0.01 * k] for n, group in enumerate(groups) for k in range(len(group))]
    return np.array(rows), [value for group in groups for value in group]


def test_planted_series_are_found_with_their_cores_and_values():
    found = sd.series(TABLE, column="pIC50")
    frame = found.to_frame()
    assert (pd.crosstab(found.labels, TABLE["family"]) > 0).sum().tolist() == [1, 1, 1]
    for row in frame.itertuples():
        members = TABLE[found.labels == row.series]
        assert row.core == Chem.CanonSmiles(CORES[members["family"].iloc[0]].format("[H]"))
        assert (row.size, row.best) == (len(members), members["pIC50"].max())
        assert row.median == pytest.approx(members["pIC50"].median())
        assert row.best_id == members["id"][members["pIC50"].idxmax()]
        assert [row.id, row.smiles] in members[["id", "smiles"]].to_numpy().tolist()
    assert frame["median"].is_monotonic_decreasing


def test_members_are_as_similar_to_the_representative_as_rdkit_says(library):
    table, *_ = library
    found = sd.series(table["smiles"].tolist(), similarity=0.7)
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    bits = [generator.GetFingerprint(Chem.MolFromSmiles(one)) for one in table["smiles"]]
    centers = [bits[row] for row in found.representatives]
    similarities = np.array([DataStructs.BulkTanimotoSimilarity(one, centers) for one in bits])
    np.testing.assert_allclose(found.members()["similarity"], similarities.max(axis=1))
    assert similarities.max(axis=1).min() >= 0.7
    assert (similarities[found.representatives] >= 0.7).sum() == len(found)


def test_a_similarity_includes_its_edge():
    bits = np.array([[1] * 10, [1] * 9 + [0]])
    assert len(sd.series(bits, 0.9, metric="tanimoto")) == 1


def test_shuffling_changes_no_table():
    isomers = ["C[C@H](O)CCc1ccccc1", "C[C@@H](O)CCc1ccccc1"]
    table = pd.concat([TABLE, TABLE[:5].assign(id=[*"abcde"]), TABLE[:2].assign(smiles=isomers)])
    first, second = (
        sd.series(table.sample(frac=1, random_state=n), column="pIC50") for n in (0, 1)
    )
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(first.scaffolds(), second.scaffolds(), check_exact=True)


def test_a_file_a_dataset_and_any_map_give_one_table(library):
    _, data, path = library
    expected = sd.series(data, column="size").to_frame(20)
    for source in (path, sd.PCA(2).fit(data)):
        pd.testing.assert_frame_equal(sd.series(source, column="size").to_frame(20), expected)
    TABLE.to_csv("assay.csv", index=False)
    joined = sd.series(TABLE[["id", "smiles"]], column="pIC50", annotate="assay.csv")
    read = sd.series("assay.csv", column="pIC50")
    pd.testing.assert_frame_equal(joined.to_frame(), read.to_frame())
    assert sd.series(TABLE, column="MW", of="low").to_frame()["median"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("cells", "of", "best", "median"),
    [
        (["5", "6", "<4"], "high", "6.0", "5.0"),
        (["5", "<8", "<4"], "high", ">=5.0", "<=5.0"),
        (["5", ">9", "7"], "high", ">9.0", "7.0"),
        (["<5", "<4", "<6"], "high", "<6.0", "<5.0"),
        (["30 nM", ">100 nM", ">100 nM"], None, "30.0", ">100.0"),
        (["3", "<1", "n.d."], "low", "<1.0", "<2.0"),
    ],
)
def test_bounds_are_respected(cells, of, best, median):
    X, values = in_groups(cells)
    row = sd.series(X, column=values, of=of, radius=1).to_frame().iloc[0]
    assert f"{row['best_relation']}{row['best']}" == best
    assert f"{row['median_relation']}{row['median']}" == median


@given(
    st.lists(st.tuples(st.integers(2, 9), st.sampled_from([-2, 0, 0, 2])), min_size=1, max_size=6)
)
def test_what_is_said_of_bounded_values_is_true(truths):
    cells = [f"{'<' if gap > 0 else '>' if gap else ''}{truth + gap}" for truth, gap in truths]
    X, values = in_groups(cells)
    row = sd.series(X, column=values, of="high", radius=1).to_frame().iloc[0]
    for name, statistic in (("best", np.max), ("median", np.median)):
        if not np.isnan(row[name]):
            truth = statistic([truth for truth, _ in truths])
            assert eval(f"{truth} {row[f'{name}_relation'] or '=='} {row[name]}")


def test_many_actives_outrank_a_lucky_few():
    X, active = in_groups([0] * 40, [1] * 7 + [0] * 3, [1] * 3, [1, 0, 0, 0], [1, 1], [1])
    frame = sd.series(X, column=active, radius=1).to_frame()
    assert frame["size"].tolist() == [3, 10, 4, 2, 1, 40]
    for row in frame[:-1].itertuples():
        interval = binomtest(row.hits, row.size).proportion_ci(method="wilson")
        assert row.bound == pytest.approx(interval.low, abs=1e-4)
        assert row.enrichment == pytest.approx(row.hits / row.size / np.mean(active))
        assert active[row.best_id] == 1
    assert frame.iloc[-1][["bound", "best_id"]].isna().all()


def test_repeats_and_limits_earn_no_rank():
    X, values = in_groups([7.0, 7.1, 7.2, 6.9], ["<9", "<9", "<9", 7.5, 5.0], ["<9"] * 3)
    X, values = np.vstack([X, np.full((20, 1), 900)]), [*map(str, values), *["8"] * 20]
    frame = sd.series(X, column=values, radius=1).to_frame()
    assert frame["size"].tolist() == [4, 5, 20, 3]
    assert frame["molecules"].tolist() == [4, 5, 1, 3]
    assert np.isnan(frame["bound"][3])


def test_concentrations_rank_as_their_logarithms_do():
    nanomolar = 10 ** (9 - TABLE["pIC50"])
    direct = sd.series(TABLE.assign(**{"IC50 (nM)": nanomolar}), column="IC50 (nM)").to_frame()
    logarithmic = sd.series(TABLE, column="pIC50").to_frame()
    assert direct["best_id"].tolist() == logarithmic["best_id"].tolist()
    np.testing.assert_allclose(9 - np.log10(direct["bound"]), logarithmic["bound"])


def test_scaffolds_are_rdkits_and_are_ranked(library):
    table = pd.concat([library[0][:200], pd.DataFrame({"smiles": ["CCO"], "acid": [1], "id": "a"})])
    active = table["smiles"].str.contains("s") | (table["acid"] == 1)
    frame = sd.series(table, column=active.map({True: "Active", False: "Inactive"})).scaffolds()
    scaffolds = table["smiles"].map(MurckoScaffold.MurckoScaffoldSmiles)
    expected = active.groupby(scaffolds).sum().drop("")
    assert dict(zip(frame["scaffold"], frame["hits"], strict=True)) == expected.to_dict()
    assert frame["scaffold"][0] == "c1ccsc1"


def test_rows_that_are_not_molecules():
    X, kinds = clusters(300)
    found = sd.series(X, radius=5)
    assert (pd.crosstab(found.labels, kinds) > 0).sum(axis=1).max() == 1
    assert list(found.to_frame()) == ["series", "size", "id"]
    assert len(sd.series(cdist(X, X), radius=5, metric="precomputed")) == pytest.approx(
        len(found), abs=3
    )
    tenth = np.sort(cdist(X, X), axis=1)[:, 10]
    assert sd.series(X).radius == pytest.approx(np.median(tenth), rel=0.03)

    table = pd.DataFrame(X).add_prefix("f").assign(strength=1000 * np.arange(300.0))
    table.to_csv("rows.csv", index=False)
    for source in (table, "rows.csv"):
        valued = sd.series(source, column="strength", radius=5)
        np.testing.assert_array_equal(valued.sizes, found.sizes)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE, {"similarity": 60}, "from 0 to 1"),
        (TABLE, {"similarity": 0.5, "radius": 0.5}, "not both"),
        (TABLE, {"column": "pKi"}, "no column 'pKi'"),
        (TABLE, {"column": "family", "of": "ester"}, "no class 'ester'"),
        (TABLE, {"column": [np.nan] * len(TABLE)}, "No row has a value"),
        (TABLE, {"of": "low"}, "Name their column"),
        (TABLE[:2], {"column": ["5 nM", "5 %"]}, "mixes units"),
        (np.ones((5, 2)), {"similarity": 0.6}, "with radius"),
    ],
)
def test_mistakes_are_explained(data, options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.series(data, **options)


def test_the_command_writes_what_python_returns():
    pd.concat([TABLE, TABLE[:1].assign(smiles="C1CC")]).to_csv("assay.csv", index=False)
    more = "--members", "members.csv", "--scaffolds", "scaffolds.csv"
    done = salsa("series", "assay.csv", "--column", "pIC50", "-o", "series.csv", *more)
    found = sd.series(TABLE, column="pIC50")
    for name, expected in {"series": found.to_frame(), "scaffolds": found.scaffolds()}.items():
        expected = expected.drop(columns=["best_relation", "median_relation"])
        written = pd.read_csv(f"{name}.csv")[expected.columns]
        pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    assert pd.read_csv("members.csv")["series"].tolist() == found.labels.tolist()
    assert f"{len(TABLE)} rows form 3 series" in done.stdout
    assert found.cores([0])[0] in done.stdout
    assert "C1CC" in Path("series.csv.rejected.csv").read_text()
    assert "exists" in salsa("series", "assay.csv", "--members", "members.csv", status=2).stderr


def test_every_engine_gives_the_same_tables(library, dask_client, always_spread):
    def tables():
        found = sd.series(library[1], column="IC50 (nM)")
        return found.to_frame(), found.scaffolds(), sd.cliffs(library[1], "size", delta=3)

    with sd.using("threads", workers=1):
        expected = tables()
    with sd.using(dask_client):
        for found, wanted in zip(tables(), expected, strict=True):
            pd.testing.assert_frame_equal(found, wanted, check_exact=True)
    arguments = "series", library[2], "--column", "acid", "--json"
    printed = salsa(*arguments).stdout
    assert run(*arguments, ranks=2).stdout == printed
    assert json.loads(printed)["best"][0]["share"] > json.loads(printed)["overall"]


def test_rows_beyond_memory_are_searched_from_disk(library, monkeypatch):
    def tables():
        return sd.series(library[1]).members(), sd.cliffs(library[1], "IC50 (nM)", delta=40)

    expected = tables()
    monkeypatch.delattr("salsa_dr.neighbors.points.DistinctRows.of")
    with sd.using("threads", memory="50kB"):
        for found, wanted in zip(tables(), expected, strict=True):
            pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_the_series_of_an_opioid_export_have_known_cores():
    data = sd.ingest(real_data("formats/mor_chembl_emax.csv"), "mor.zarr", merge_duplicates=True)
    cores = [*map(Chem.MolFromSmiles, sd.series(data).cores(range(12)))]
    morphinan, benzomorphan = "C1CCC23CCNC(Cc4ccccc42)C3C1", "C1CC2CC(N1)Cc1ccccc12"
    for known in map(Chem.MolFromSmiles, (morphinan, benzomorphan, "O=C1OC(c2ccoc2)CCC1")):
        assert any(core.HasSubstructMatch(known) for core in cores)
    assert min(core.GetNumAtoms() for core in cores) >= 12
