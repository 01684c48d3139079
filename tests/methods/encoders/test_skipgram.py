import gzip
import pickle
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from gensim.models import KeyedVectors
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from support import made_up_smiles, real_data

import salsa_dr as sd
from salsa_dr import progress


def grid_language(n_sentences=6000):
    """The word "a2b3" stands among words of trait a2 and words of trait b3."""
    rng, sentences = np.random.default_rng(0), []
    for a, b, i, j, k, m in rng.integers(4, size=(n_sentences, 6)):
        sentences.append([f"a{a}_{i}", f"b{b}_{j}", f"a{a}b{b}", f"a{a}_{k}", f"b{b}_{m}"])
    return sentences


@pytest.fixture(scope="module")
def fitted():
    return sd.SkipGram(16, subsample=0).fit(grid_language())


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_neighbours_and_analogies_follow_the_languages_rules(architecture):
    words = sd.SkipGram(16, architecture=architecture, subsample=0).fit(grid_language())
    assert {word for word, _ in words.most_similar("a1_0", n_words=3)} == {"a1_1", "a1_2", "a1_3"}
    for a, b in ((1, 1), (2, 3), (3, 1)):
        assert words.analogy("a0b0", f"a{a}b0", f"a0b{b}")[0][0] == f"a{a}b{b}"


def test_similarities_are_gensims(fitted):
    (theirs := KeyedVectors(16)).add_vectors(fitted.words_, fitted.vectors_)
    question = ["a1b0", "a0b2"], ["a0b0"]
    ours, expected = dict(fitted.most_similar(*question)), dict(theirs.most_similar(*question))
    assert list(ours) == list(expected)
    assert ours == pytest.approx(expected, abs=1e-5)
    with pytest.raises(sd.InputError, match=r"'a1b00' has no vector.*Try 'a1b0'"):
        fitted.most_similar("a1b00")


def test_a_sentence_is_the_mean_of_its_known_words(fitted):
    vectors = dict(zip(fitted.words_, fitted.vectors_, strict=True))
    found = fitted.transform_details([["a0b0", "?", "a1_1", "a1_1"], [], ["?"], "A0B0!"])
    expected = [(vectors["a0b0"] + 2 * vectors["a1_1"]) / 3, *np.zeros((2, 16)), vectors["a0b0"]]
    np.testing.assert_allclose(found["embedding"], expected, atol=1e-6)
    np.testing.assert_array_equal(found["unknown"], [0.25, 0, 1, 0])


def test_every_form_of_one_text_gives_the_same_vectors(tmp_path):
    sentences = grid_language(300)
    lines = [" ".join(sentence).upper() + "." for sentence in sentences]
    (tmp_path / "a.txt").write_text("\n".join(lines[:100]))
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress("\r\n".join(lines[100:]).encode()))
    first = sd.SkipGram(8, pooling="sum")
    rows, files = first.fit_transform(sentences), [tmp_path / "a.txt", tmp_path / "b.txt.gz"]
    assert rows.shape == (300, 8)
    for X in (lines, iter(sentences), pd.Series(lines), np.array(sentences), files, tmp_path):
        np.testing.assert_array_equal(clone(first).fit_transform(X), rows)
    counts = Counter(word for sentence in sentences for word in sentence)
    assert dict(zip(first.words_, first.counts_, strict=True)) == counts


def test_any_token_will_do_and_a_long_sentence_is_learnt_to_its_end():
    odd = ["New York", "", "line\nbreak", "\N{SNOWMAN}", 7]
    words = sd.SkipGram(8, subsample=0).fit([["x", "y"] * 6000 + odd * 200])
    assert set(words.words_) == {"x", "y", *map(str, odd)}
    assert np.linalg.norm(words.transform([[7]])) > 0.5  # it starts below 0.36


def test_thousands_of_words_keep_their_own_counts():
    sentences = [[f"w{n}"] * (1 + n % 3) + ["and"] for n in range(4200)]  # over 64 x 64
    words = sd.SkipGram(2, min_count=2, max_iter=1).fit(sentences)
    expected = {f"w{n}": 1 + n % 3 for n in range(4200) if n % 3} | {"and": 4200}
    assert dict(zip(words.words_, words.counts_, strict=True)) == expected


def test_a_first_sentence_that_starts_with_an_address_is_no_file():
    words = sd.SkipGram(4).fit(["file:///notes is worth a look"] * 9)
    assert "worth" in words.words_


def test_saving_pickling_and_mapping_the_vectors(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "words.zarr")
    for name in ("gensim", "gensim.models"):
        monkeypatch.setitem(sys.modules, name, None)
    for copy in (sd.load(tmp_path / "words.zarr"), pickle.loads(pickle.dumps(fitted))):
        assert copy.get_params() == fitted.get_params()
        assert copy.row_labels() == copy.words_ == fitted.words_
        np.testing.assert_array_equal(copy.embedding_, fitted.vectors_)
        np.testing.assert_array_equal(
            copy.transform(["a0b0 b1_1"]), fitted.transform(["a0b0 b1_1"])
        )
    with pytest.raises(sd.InputError, match=r"pip install '\.\[skipgram\]'"):
        sd.SkipGram().fit(grid_language(10))
    pipeline = make_pipeline(fitted, sd.PCA(2))
    assert pipeline[1:].fit_transform(pipeline[0].transform(grid_language(20))).shape == (20, 2)


def test_an_interrupted_training_resumes_to_the_same_bits(tmp_path):
    estimator, sentences, epochs = sd.SkipGram(8), grid_language(300), []
    whole = estimator.fit(sentences).vectors_

    def watch(task):
        if task.unit == "epochs" and task.done and not task.finished:
            epochs.append(task.done)
            if epochs == [1, 2, 3]:
                raise KeyboardInterrupt

    with progress.listening(watch):
        with pytest.raises(KeyboardInterrupt):
            estimator.set_params(checkpoint=tmp_path).fit(sentences)
        np.testing.assert_array_equal(estimator.fit(sentences).vectors_, whole)
    assert epochs == [1, 2, 3, 3, 4, 5]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((9, 3)), "not rows of numbers"),
        ([1, 2, 3], "1 is not a sentence"),
        ([b"one two"] * 9, "Decode them"),
        ([], "in 0 sentences"),
        (["one two three"], "min_count=5"),
        (pd.DataFrame({"a": [1.5, 2], "b": [3, 4.5]}), "holds no SMILES"),
    ],
)
def test_bad_input_is_refused(X, message):
    with pytest.raises(sd.InputError, match=message):
        sd.SkipGram().fit(X)


def test_shakespeares_words_find_their_kin():
    with sd.using("threads", workers=1):
        words = sd.SkipGram(32, architecture="cbow", max_iter=10)
        words.fit(real_data("text/tinyshakespeare.txt.gz"))
    assert {"brother", "son", "mother"} & set(dict(words.most_similar("father", n_words=5)))


@pytest.fixture(scope="module")
def molecules():
    return sd.SkipGram(16, min_count=1, max_iter=20).fit(made_up_smiles(400))


def test_a_molecules_words_are_rdkits_morgan_identifiers(molecules):
    generator = rdFingerprintGenerator.GetMorganGenerator(1)
    counts = Counter()
    for smiles in made_up_smiles(400):
        found = generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles))
        counts.update({str(word): n for word, n in found.GetNonzeroElements().items()})
    assert dict(zip(molecules.words_, molecules.counts_, strict=True)) == counts


def test_a_molecules_vector_depends_on_its_structure_alone(molecules):
    smiles = made_up_smiles(400)
    np.testing.assert_array_equal(molecules.transform(smiles), molecules.embedding_)
    spellings = ["NCCc1ccccc1", "C1=CC=CC=C1CCN", "[Cl-].[NH3+]CCc1ccccc1"]
    assert len(np.unique(molecules.transform(spellings), axis=0)) == 1
    rings = [one[:6] for one in smiles]
    assert cross_val_score(KNeighborsClassifier(1), molecules.embedding_, rings).mean() > 0.9
    with pytest.raises(sd.InputError, match="'C1CC' gives no sentence"):
        molecules.transform(["CCO", "C1CC"])


def test_dask_gives_the_vectors_of_threads(molecules, fitted, dask_client, tmp_path, monkeypatch):
    monkeypatch.setattr("salsa_dr.methods.encoders.corpus._HELD_MOLECULES", 0)
    dataset = sd.ingest(made_up_smiles(400), tmp_path / "data.zarr")
    sentences = grid_language(3000)
    (tmp_path / "text.txt").write_text("\n".join(map(" ".join, sentences)))
    with sd.using(dask_client):
        np.testing.assert_array_equal(clone(molecules).fit_transform(dataset), molecules.embedding_)
        placed = fitted.transform(tmp_path / "text.txt")
    np.testing.assert_array_equal(placed, fitted.transform(sentences))


def test_the_commands_on_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [" ".join(sentence) + " café" for sentence in grid_language(300)]
    (tmp_path / "text.txt").write_text("\n".join(lines), "latin-1")
    fit = "fit", "skipgram", "text.txt", "-o", "words.zarr", "--n-components", 4
    assert "--encoding" in salsa(*fit, status=2).stderr
    assert "vocabulary of 49 tokens" in salsa(*fit, "--encoding", "latin-1").stdout
    salsa("transform", "words.zarr", "text.txt", "--encoding", "latin-1", "-o", "lines.csv")
    table, words = pd.read_csv("lines.csv", index_col="id"), sd.load("words.zarr")
    np.testing.assert_allclose(table, words.transform(lines), atol=1e-6)
    assert "café" in words.row_labels()
