"""Vectors for words or molecules, from their contexts."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.extras import require_extra
from salsa_dr.io.sentences import BagsOfWords, ListedSentences, Sentences
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.encoders import corpus
from salsa_dr.methods.encoders.word2vec import WordVectors, train
from salsa_dr.parameters import Count, Range, Seed, require
from salsa_dr.storage import feature_specs
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.types import FeatureSpec

Words: TypeAlias = Hashable | Iterable[Hashable]


@storable("Vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """Word vectors, and for molecules how their substructures are made."""

    words: WordVectors
    substructures: FeatureSpec | None


@estimator
class SkipGram(Method[Vocabulary]):
    """Word2vec (Mikolov et al.): skip-gram or CBOW with negative sampling, on gensim.

    Tokens that occur in like contexts get like vectors. A sentence is a list of tokens, a string,
    a line of a text file, or a molecule, whose tokens are its Morgan substructures (Mol2vec, Jaeger
    et al.). `transform` pools each sentence's vectors into one. Training needs gensim (the extra
    `skipgram`) and runs on one machine; nothing else does.

    Parameters
    ----------
    n_components : int, default=100
        The length of the vectors.
    architecture : {"skipgram", "cbow"}, default="skipgram"
        Predict the context from a token (skip-gram), or a token from its context (CBOW).
    window : int, default=5
        The most tokens on each side that count as context.
    negative : int, default=5
        The number of noise words that are drawn for each true one.
    min_count : int, default=5
        Tokens that occur less often get no vector, and are passed over.
    subsample : float, default=1e-3
        Tokens that make up more than this share of all are thinned out. 0 keeps all.
    max_iter : int, default=5
        The number of epochs.
    learning_rate : float, default=0.025
        The rate at the start, from which it falls steadily.
    sentences : {"auto", "text", "molecules"}, default="auto"
        What strings and files hold. "auto" takes them for text, unless they are spelt like SMILES,
        or a file has an ending other than .txt, .text or .md.
    tokenizer : {"words", "spaces"}, default="words"
        How text is cut: into lower-case words without punctuation, or at white space only.
    radius : int, default=1
        The radius, in bonds, of a molecule's largest substructures.
    pooling : {"mean", "sum"}, default="mean"
        How the vectors of a sentence's tokens become one.
    random_state : int, generator or None, default=0
        The seed of the first vectors and of sampling. On 50,000 tokens or more gensim's threads
        race, so only one worker repeats a fit exactly.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    words_ : list of str
        The vocabulary, commonest first.
    vectors_ : ndarray of shape (n_words, n_components)
        The vector of each word.
    counts_ : ndarray of shape (n_words,)
        How often each word occurred.
    embedding_ : ndarray of shape (n_rows, n_components)
        What the map holds: a vector for each molecule; or for text, that of each word, with the
        word as its id.

    Notes
    -----
    `transform_details` adds the share of each sentence's tokens that are "unknown". A sentence with
    no known token has the zero vector.

    References
    ----------
    .. [1] T. Mikolov, I. Sutskever, K. Chen, G. Corrado and J. Dean, "Distributed representations
       of words and phrases and their compositionality", Advances in Neural Information Processing
       Systems 26, 2013.
    .. [2] S. Jaeger, S. Fulle and S. Turk, "Mol2vec: unsupervised machine learning approach with
       chemical intuition", Journal of Chemical Information and Modeling 58(1), 2018.

    Examples
    --------
    >>> lines = ["the cat sat down", "the dog sat up"] * 20
    >>> SkipGram(8).fit(lines).transform(["a cat sat"]).shape
    (1, 8)
    """

    _name = "skipgram"
    _details = ("unknown",)

    n_components: Annotated[int, Range(1, 10_000)] = 100
    _: KW_ONLY
    architecture: Literal["skipgram", "cbow"] = "skipgram"
    window: Annotated[int, Range(1, 250)] = 5
    negative: Annotated[int, Range(1, 1000)] = 5
    min_count: Count = 5
    subsample: Annotated[float, Range(0, 1, exclusive="high")] = 1e-3
    max_iter: Count = 5
    learning_rate: Annotated[float, Range(0, 1, exclusive="low")] = 0.025
    sentences: Literal["auto", "text", "molecules"] = "auto"
    tokenizer: Literal["words", "spaces"] = "words"
    radius: Annotated[int, Range(0, 6)] = 1
    pooling: Literal["mean", "sum"] = "mean"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_extra("gensim", "skipgram", "Training word vectors")

    def fit(self, X: RowsLike, y: object = None, **options: object) -> Self:
        """Learn a vector for each token.

        Parameters
        ----------
        X : iterable, data frame, dataset or path
            Lists of tokens, strings, text files, or any input of molecules.
        y : None, default=None
            It is ignored.
        **options
            How a file or a frame is read, with the keywords of `salsa_dr.ingest`. Text takes only
            `encoding`.

        Returns
        -------
        self : SkipGram
            The fitted estimator.
        """
        return super().fit(corpus.listed(X), **options)

    def fit_transform(self, X: RowsLike, y: object = None, **options: object) -> np.ndarray:
        """Learn the vectors, and return one for each sentence or molecule.

        Parameters
        ----------
        X : iterable, data frame, dataset or path
            Lists of tokens, strings, text files, or any input of molecules.
        y : None, default=None
            It is ignored.
        **options
            How a file or a frame is read, with the keywords of `salsa_dr.ingest`. Text takes only
            `encoding`.

        Returns
        -------
        vectors : ndarray of shape (n_sentences, n_components)
            The pooled vectors of each sentence's tokens.
        """
        X = corpus.listed(X)
        self.fit(X, **options)
        return np.array(self.embedding_) if self._model.substructures else self.transform(X)

    def _reads(self) -> tuple[str, str]:
        """Return what strings and files hold, and how text is cut: as it was fitted, if it was."""
        if not hasattr(self, "_model"):
            return self.sentences, self.tokenizer
        return "molecules" if self._model.substructures else "text", self._settings["tokenizer"]

    def _open_own(self, X: RowsLike, options: Mapping[str, object]) -> RowSource | None:
        encoding = str(options["encoding"]) if options.get("encoding") else None
        text = corpus.open_text(X, *self._reads(), encoding)
        if text is not None and (unused := min(options.keys() - {"encoding"}, default="")):
            raise InputError(
                f"{unused} (--{unused.replace('_', '-')}) has nothing to act on in text. Leave it "
                "out, or for molecules give sentences='molecules' (--sentences molecules)."
            )
        return text

    def _open_like(self, X: RowsLike) -> RowSource:
        """Return sentences or molecules as their counts of the vocabulary's words."""
        if isinstance(X, BagsOfWords):
            return X
        model = self._model
        X = corpus.listed(X)
        sentences = corpus.open_text(X, *self._reads())
        if sentences is None:
            if model.substructures is None:
                raise InputError(
                    "These vectors were learnt from text. Give sentences, not a table."
                )
            feature_specs.warn_of_other_rdkit(
                {"rdkit_version": feature_specs.installed_rdkit()}, model.substructures
            )
            sentences = corpus.molecules_of(X, model.substructures)
        if not len(sentences):
            raise InputError("X has no sentences. Give at least one.")
        return BagsOfWords(sentences, model.words.columns)

    def _rows_to_map(
        self, source: RowSource, origin: Origin, executor: Executor, checkpoint: Checkpoint
    ) -> tuple[RowSource, Origin]:
        """Train on the sentences, and return the map's rows: the molecules, or else the words."""
        substructures: FeatureSpec | None = None
        if not isinstance(source, Sentences):
            structures = (source.features or {}).get("structures") or "parent"
            substructures = {"fingerprint": "substructures", "radius": int(self.radius)}
            substructures |= feature_specs.recipe(structures)
            molecules = corpus.open_molecules(source, origin, substructures)
            source = corpus.for_training(molecules, executor)
        solve = partial(self._copy()._solve, source, executor, checkpoint, substructures)
        words = checkpoint.remember("model", solve).words
        if substructures is None:
            source = ListedSentences([(word,) for word in words.columns])
            origin = Origin(labels=tuple(words.columns))
        return BagsOfWords(source, words.columns), origin

    def _write_own(
        self, path: str, executor: Executor, checkpoint: Checkpoint, with_rows: bool
    ) -> Mapping[str, object]:
        return {"features": {"kind": "tokens", "n_features": self.n_features_in_}}

    def _solve(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        substructures: FeatureSpec | None = None,
    ) -> Vocabulary:
        assert isinstance(source, Sentences)  # `_rows_to_map` has seen to that
        settings = {
            "vector_size": self.n_components,
            "sg": int(self.architecture == "skipgram"),
            "window": self.window,
            "negative": self.negative,
            "min_count": self.min_count,
            "sample": self.subsample,
            "epochs": self.max_iter,
            "alpha": self.learning_rate,
            "seed": self._seed(checkpoint),
        }
        words = train(source.stream(executor), settings, executor.threads, checkpoint)
        return Vocabulary(words, substructures)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        vectors = np.pad(self._model.words.vectors, ((0, 1), (0, 0)))  # unknown words add nothing
        return partial(_pool, vectors, self._settings["pooling"] == "mean", outputs)

    def _set_attributes(self) -> None:
        words = self._model.words
        self.words_ = list(words.columns)
        self.vectors_ = words.vectors
        self.counts_ = words.counts
        self._note_features(len(words.counts), None)  # new molecules need no particular fingerprint

    def _headlines(self) -> dict[str, object]:
        words = self._model.words
        learnt = "molecules" if self._model.substructures else "text"
        return {"learnt_from": learnt, "n_tokens": words.n_tokens, "n_words": len(words.counts)}

    def most_similar(
        self, positive: Words, negative: Words = (), n_words: int = 10
    ) -> list[tuple[str, float]]:
        """Return the words that are nearest to a sum of words.

        Parameters
        ----------
        positive : str or list of str
            The words whose unit vectors are added.
        negative : str or list of str, default=()
            The words whose unit vectors are subtracted.
        n_words : int, default=10
            The number of words to return.

        Returns
        -------
        words : list of (str, float)
            The words and their cosines, best first. The given words are left out.
        """
        check_is_fitted(self)
        require("n_words", n_words, Count)
        plus, minus = self._rows_of(positive), self._rows_of(negative)
        if not plus + minus:
            raise InputError("There is no word to start from. Give at least one.")
        vectors = self.vectors_
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-30)
        signs = np.repeat([1, -1], [len(plus), len(minus)])
        query = (signs / lengths[plus + minus]) @ vectors[plus + minus]
        query /= max(float(np.linalg.norm(query)), 1e-30)
        cosines = vectors @ query.astype(np.float32) / lengths
        order = np.argsort(-cosines, kind="stable")
        nearest = order[~np.isin(order, plus + minus)][:n_words]
        return [(self.words_[row], float(cosines[row])) for row in nearest]

    def analogy(
        self, a: Hashable, b: Hashable, c: Hashable, n_words: int = 10
    ) -> list[tuple[str, float]]:
        """Return the best words for "`a` is to `b` as `c` is to ...".

        Parameters
        ----------
        a : str
            The first word of the known pair, such as "man".
        b : str
            Its second word, such as "king".
        c : str
            The first word of the pair to complete, such as "woman".
        n_words : int, default=10
            The number of words to return.

        Returns
        -------
        words : list of (str, float)
            The words and their cosines, best first. The given words are left out.
        """
        return self.most_similar([b, c], [a], n_words)

    def _rows_of(self, words: Words) -> list[int]:
        columns, rows = self._model.words.columns, []
        several = words if isinstance(words, Iterable) and not np.isscalar(words) else [words]
        for word in map(str, several):
            row = columns.get(word, columns.get(word.lower()))
            if row is None:
                close = ", ".join(map(repr, get_close_matches(word, self.words_[:50_000])))
                raise InputError(
                    f"{word!r} has no vector: it occurred under min_count times, if at all. "
                    + (f"Try {close}." if close else "words_ lists those that have.")
                )
            rows.append(row)
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        tags.input_tags.string = tags.non_deterministic = True
        return tags


def _pool(
    vectors: np.ndarray,
    mean: bool,
    outputs: tuple[str, ...],
    counts: sparse.csr_array,
    first_row: int,
) -> placing.Results:
    tokens, unknown = counts.sum(axis=1), counts[:, [-1]].toarray()[:, 0]
    pooled = counts @ vectors / (np.maximum(tokens - unknown, 1)[:, None] if mean else 1)
    results = {"embedding": pooled, "unknown": unknown / np.maximum(tokens, 1)}
    return {name: results[name] for name in outputs}
