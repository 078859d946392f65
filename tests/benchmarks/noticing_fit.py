"""Fits resources/noticing.json for both embedders, and prints its cross-validated accuracy.

python -m tests.benchmarks.noticing_fit DIRECTORY

DIRECTORY contains the transcripts that noticing_chat_labels.tsv refers to. Each fold holds out one transcript and an
equal share of noticing_messages.tsv.
"""

import json
import random
import re
import tomllib
from argparse import ArgumentParser
from base64 import b64encode
from collections import Counter, defaultdict
from functools import partial
from itertools import cycle, product
from pathlib import Path

import numpy as np
from scipy import optimize, sparse, special

from companion.core.embedding import DIMENSIONS
from companion.core.paths import AppPaths
from companion.core.settings.sections import EmbedderKind
from companion.memory.detection.disclosures import extract_candidates
from companion.memory.entities.recognition import NAME_CLASSES, build_name_features, find_name_candidates
from companion.memory.nlp.classifier import (
    WEIGHTS_FILE,
    DisclosureClassifier,
    EmbeddingHead,
    StatementLabel,
    expand_vectors,
    extract_features,
    pool_word_vectors,
)
from companion.memory.nlp.statements import extract_statements
from companion.memory.text.normalization import normalize_text
from companion.providers.local.downloads import find_downloaded
from tests.benchmarks.noticing_accuracy import (
    TRAINING_DATA_PATH,
    format_metrics,
    get_labeller_variants,
    load_labelled_messages,
    parse_labels,
    predict_labels,
)
from tests.benchmarks.noticing_chats import Rating, format_chat_metrics, load_chat_statements, predict_chat_labels
from tests.support.embedder import load_real_embedder

LEXICAL_PENALTY = 1
HEAD_PENALTY = 3
NAME_PENALTY = 0.1
TOPIC_SCALE = 4
EMBEDDING_SCALE = 6
"""Like `TOPIC_SCALE`, it scales dense inputs during fitting, which sets their share of the penalty."""
WORD_SCALE = 4
CENTROID_COUNT = 500
REBALANCING_EXPONENT = 0.25
MIN_FEATURE_COUNT = 2
MIN_WORD_COUNT = 3
"""A feature from the chats is used only if each of its words occurs this often in the project's own examples."""
LASTING_TARGETS = {Rating.USEFUL: 1, Rating.HARMLESS: 0.3, Rating.WRONG: 0}
EXAMPLE_WEIGHT = 0.3
"""Of a project example relative to a chat statement, for `StatementLabel.LASTING`."""
NAMES_PER_TEMPLATE = 9
STATEMENTS_PER_TEMPLATE = 7
TEMPLATES_PATH = Path(__file__).with_name("noticing_templates.toml")
PLACE_NAMES = "lisbon denver leeds osaka nairobi lyon toronto munich perth mumbai krakow bogota seattle cairo oslo"
PLACE_THRESHOLD = 0.35
# Each conditional label is fitted only on the examples that have its parent label.
PARENT_LABELS = {
    StatementLabel.SAFETY: StatementLabel.HEALTH,
    StatementLabel.ALLERGY: StatementLabel.SAFETY,
    StatementLabel.MOMENT: StatementLabel.NOTE,
    **dict.fromkeys(
        [StatementLabel.DEATH, StatementLabel.SETBACK, StatementLabel.MILESTONE, StatementLabel.CHANGE],
        StatementLabel.MAJOR,
    ),
    **dict.fromkeys([StatementLabel.NOTE, StatementLabel.IDENTITY, StatementLabel.DISTRESS], StatementLabel.KEEP),
}


class CachingEmbedder:
    """An embedder wrapper that caches each text's embedding across folds."""

    def __init__(self, embedder):
        self.name, self._embedder, self._embeddings = embedder.name, embedder, {}

    def embed_with_words(self, texts):
        if uncached_texts := [text for text in dict.fromkeys(texts) if text not in self._embeddings]:
            self._embeddings.update(zip(uncached_texts, self._embedder.embed_with_words(uncached_texts), strict=True))
        return [self._embeddings[text] for text in texts]


def load_vocabulary(embedder):
    """Return the alphabetic ASCII tokens of `embedder`'s tokenizer."""
    tokenizer = (
        find_downloaded(embedder.name, ["tokenizer.json"], AppPaths.from_directory(Path()).models) / "tokenizer.json"
    )
    tokens = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    return [token for token in tokens if token.isascii() and token.isalpha() and len(token) > 1]


def build_examples(rows):
    """Return statements and their target matrix, with NaN for the targets that are left out of fitting.

    A kept message contributes only its longest statement. A health statement is not split into clauses, because its
    labels may describe the shorter one.
    """
    examples = [
        (statement, _build_example_targets(labels))
        for labels, message in rows
        for statements in [
            extract_statements(message) if StatementLabel.HEALTH in labels else extract_candidates(message)
        ]
        for statement in ([max(statements, key=len)] if labels and statements else statements)
    ]
    return [statement for statement, _ in examples], np.array([targets for _, targets in examples], np.float32)


def _build_example_targets(labels):
    targets = {label: label in labels for label in StatementLabel}
    targets |= {label: np.nan for label, parent in PARENT_LABELS.items() if parent not in labels}
    targets[StatementLabel.LASTING] = StatementLabel.KEEP in labels and StatementLabel.NOTE not in labels
    return list(targets.values())


def _build_chat_targets(statement):
    """`StatementLabel.SAFETY` gets unconditional negatives, so that it can veto a false `StatementLabel.HEALTH`."""
    targets = dict.fromkeys(StatementLabel, np.nan)
    targets[StatementLabel.LASTING] = LASTING_TARGETS[statement.rating]
    targets[StatementLabel.HEALTH] = targets[StatementLabel.SAFETY] = statement.is_safety_fact
    targets[StatementLabel.INSTRUCTION] = False
    if statement.rating is not Rating.USEFUL:
        targets[StatementLabel.MAJOR] = False
    return list(targets.values())


def minimize_loss(compute_loss, shape):
    def compute_flat_loss(weights):
        loss, gradient = compute_loss(weights.reshape(shape).astype(np.float32))
        return float(loss), gradient.ravel().astype(float)

    options = {"maxiter": 80, "maxcor": 5, "ftol": 1e-4}
    result = optimize.minimize(
        compute_flat_loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=options
    )
    return result.x.reshape(shape).astype(np.float32)


def compute_sample_weights(targets, example_count):
    """Return a weight for each of `targets`, whose first `example_count` rows are the project's examples.

    Rare classes are partly rebalanced.
    """
    is_positive, is_negative = targets == 1, targets == 0
    positive_weights = (is_negative.sum(axis=0) / is_positive.sum(axis=0)) ** REBALANCING_EXPONENT
    positive_weights[[StatementLabel.KEEP, StatementLabel.LASTING]] = 1
    weights = np.where(is_positive, positive_weights, ~np.isnan(targets)).astype(np.float32)
    weights[:example_count, StatementLabel.LASTING] *= EXAMPLE_WEIGHT
    return weights


def fit_logistic(blocks, expected, sample_weights, penalty):
    """Fit `expected` on the horizontally stacked matrices `blocks`, skipping the rows of weight zero."""
    rows = np.flatnonzero(sample_weights)
    blocks, expected, sample_weights = [block[rows] for block in blocks], expected[rows], sample_weights[rows]
    offsets = np.cumsum([block.shape[1] for block in blocks])

    def compute_loss(weights):
        logits = sum(block @ part for block, part in zip(blocks, np.split(weights, offsets[:-1]), strict=True))
        errors = sample_weights * (special.expit(logits) - expected)
        loss = sample_weights @ (np.logaddexp(0, logits) - expected * logits) + penalty * weights @ weights / 2
        return loss, np.concatenate([block.T @ errors for block in blocks]) + penalty * weights

    return minimize_loss(compute_loss, (offsets[-1],))


def find_proper_nouns(chat_statements):
    """Return the speakers' names, and the words that are mostly capitalised in mid-sentence, all in lowercase."""
    words = [word for item in chat_statements for word in re.findall(r"[^\W\d]{3,}", item.text)[1:]]
    counts = Counter(words)
    names = {word.lower() for word in counts if word.istitle() and counts[word] > counts[word.lower()]}
    return names | {normalize_text(item.speaker) for item in chat_statements}


def select_form_features(features, example_count, proper_nouns):
    """Return the features to fit, without any that takes a rare word or one of `proper_nouns` from the chats."""
    example_counts = Counter(name for item in features[:example_count] for name in item.structural)
    chat_counts = Counter(name for item in features[example_count:] for name in item.structural)
    tokens = {token for name, count in example_counts.items() if count >= MIN_WORD_COUNT for token in name.split()}
    tokens -= proper_nouns
    counts = example_counts + Counter({name: n for name, n in chat_counts.items() if tokens.issuperset(name.split())})
    return sorted(name for name, count in counts.items() if count >= MIN_FEATURE_COUNT)


def fit_model(rows, chat_statements, embedders, words, word_vectors, name_weights):
    statements, targets = build_examples(rows)
    example_count = len(statements)
    statements += [statement.text for statement in chat_statements]
    targets = np.vstack([targets, np.array(list(map(_build_chat_targets, chat_statements)), np.float32)])
    topic = _index_names(words)
    features = [extract_features(statement, topic) for statement in statements]
    form = _index_names(select_form_features(features, example_count, find_proper_nouns(chat_statements)))
    scales = sparse.diags_array([item.scale for item in features], dtype=np.float32)
    form_matrix = sparse.csr_array(scales @ _build_count_matrix([item.structural for item in features], form))
    counts = _build_count_matrix([item.content_words for item in features], topic)
    topic_matrix = counts @ word_vectors / np.sqrt(np.maximum(1, counts.sum(axis=1)))[:, None]
    blocks = [form_matrix, topic_matrix.astype(np.float32)]
    form_weights, weights = fit_labels(blocks, targets, example_count, LEXICAL_PENALTY)
    heads = {
        embedder.name: fit_head(
            embedder.embed_with_words(statements),
            form_matrix,
            targets,
            example_count,
            name_weights[embedder.name],
            uses_word_vectors=embedder is embedders[0],
        )
        for embedder in embedders
    }
    places = _find_place_names(words, word_vectors)
    return DisclosureClassifier(form, form_weights, topic, word_vectors @ weights, heads, places)


def fit_labels(blocks, targets, example_count, penalty):
    """Return a weight matrix for the columns of each of `blocks`, with one column per label."""
    sample_weights = compute_sample_weights(targets, example_count)
    columns = [fit_logistic(blocks, targets[:, label], sample_weights[:, label], penalty) for label in StatementLabel]
    return np.split(np.column_stack(columns), np.cumsum([block.shape[1] for block in blocks[:-1]]))


def fit_head(embeddings, form_matrix, targets, example_count, name_weights, *, uses_word_vectors):
    """`uses_word_vectors` is False for the multilingual embedder, since `pool_word_vectors` selects English words."""
    rows = np.flatnonzero([embedding.is_script_supported for embedding in embeddings])
    example_count = np.searchsorted(rows, example_count)
    vectors = np.array([embeddings[row].vector for row in rows])
    centroids = compute_centroids(vectors[:example_count])
    blocks = [form_matrix[rows], EMBEDDING_SCALE * expand_vectors(vectors, centroids)]
    if uses_word_vectors:
        blocks.append(WORD_SCALE * np.array([pool_word_vectors(embeddings[row]) for row in rows]))
    form_weights, weights, *other_weights = fit_labels(blocks, targets[rows], example_count, HEAD_PENALTY)
    word_weights = (
        WORD_SCALE * other_weights[0] if uses_word_vectors else np.zeros((2 * DIMENSIONS, len(StatementLabel)))
    )
    return EmbeddingHead(form_weights, centroids, EMBEDDING_SCALE * weights, word_weights, name_weights)


def compute_centroids(vectors):
    """Run spherical k-means."""
    centroids = np.random.default_rng(0).choice(vectors, CENTROID_COUNT, replace=False)
    for _ in range(5):
        np.add.at(centroids, (vectors @ centroids.T).argmax(axis=1), vectors)
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
    return centroids


def expand_templates(table_name, count):
    """Yield (key, text, {lowercase value: placeholder}) `count` times for each template in a table of `TEMPLATES_PATH`.

    The first expansion of each template is in lowercase.
    """
    data, rng = tomllib.loads(TEMPLATES_PATH.read_text("utf-8")), random.Random(0)
    values = {
        name: cycle(rng.sample(items, len(items)))
        for name, text in data["values"].items()
        for items in [text.split(", ")]
    }
    for key, templates in data[table_name].items():
        for template, index in product(templates.split("|"), range(count)):
            text, placeholders = template, {}
            for placeholder in re.findall(r"{(\w+)}", template):
                value = next(values[placeholder])
                text, placeholders[value.lower()] = text.replace(f"{{{placeholder}}}", value, 1), placeholder
            yield key, text if index else text.lower(), placeholders


def generate_name_examples():
    """Yield (statement, name, index in NAME_CLASSES)."""
    for _, statement, placeholders in expand_templates("name_templates", NAMES_PER_TEMPLATE):
        for name in find_name_candidates(statement):
            placeholder = placeholders.get(name.lower())
            yield statement, name, NAME_CLASSES.index(placeholder if placeholder in NAME_CLASSES else None)


def fit_name_weights(embedder):
    statements, names, classes = zip(*generate_name_examples(), strict=True)
    features = list(map(build_name_features, names, embedder.embed_with_words(statements)))
    inputs = np.array([item for item in features if item is not None])
    targets = np.eye(len(NAME_CLASSES), dtype=np.float32)[list(classes)][[item is not None for item in features]]

    def compute_loss(weights):
        log_probabilities = special.log_softmax(inputs @ weights, axis=1)
        loss = NAME_PENALTY * (weights**2).sum() / 2 - (targets * log_probabilities).sum()
        return loss, inputs.T @ (np.exp(log_probabilities) - targets) + NAME_PENALTY * weights

    return minimize_loss(compute_loss, (inputs.shape[1], len(NAME_CLASSES)))


def _index_names(names):
    return {name: index for index, name in enumerate(names)}


def _build_count_matrix(bags, columns):
    cells = [(row, columns[name]) for row, bag in enumerate(bags) for name in bag if name in columns]
    values = np.ones(len(cells), np.float32)
    return sparse.csr_array((values, tuple(zip(*cells, strict=True))), shape=(len(bags), len(columns)))


def _find_place_names(words, vectors):
    """Return the `words` whose vectors are close to the centroid of `PLACE_NAMES`."""
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    centroid = unit_vectors[np.isin(words, PLACE_NAMES.split())].mean(axis=0)
    return frozenset(np.array(words)[unit_vectors @ centroid / np.linalg.norm(centroid) > PLACE_THRESHOLD].tolist())


def write_model(model):
    def encode_value(value):
        if isinstance(value, EmbeddingHead):
            return vars(value)
        return {"shape": value.shape, "float16": b64encode(value.astype("<f2").tobytes()).decode()}

    payload = vars(model) | {"form": list(model.form), "topic": list(model.topic), "places": sorted(model.places)}
    path = Path(__file__).parents[2] / "resources" / WEIGHTS_FILE
    path.write_text(json.dumps(payload, separators=(",", ":"), default=encode_value) + "\n", "utf-8")


def load_example_rows():
    """Return the shuffled rows of `TRAINING_DATA_PATH`, and the other rows that the templates generate."""
    rows = load_labelled_messages(TRAINING_DATA_PATH)
    random.Random(0).shuffle(rows)
    generated = {text: key for key, text, _ in expand_templates("statement_templates", STATEMENTS_PER_TEMPLATE)}
    messages = {message.lower() for _, message in rows}
    return rows, [(parse_labels(key), text) for text, key in generated.items() if text.lower() not in messages]


def generate_folds(rows, generated_rows, chat_statements, fit):
    """Yield (model, held-out rows, held-out chat statements) for each transcript."""
    transcripts = sorted({statement.transcript for statement in chat_statements})
    for fold, transcript in enumerate(transcripts):
        training_rows = [row for index, row in enumerate(rows) if index % len(transcripts) != fold] + generated_rows
        model = fit(training_rows, [item for item in chat_statements if item.transcript != transcript])
        yield model, rows[fold :: len(transcripts)], [item for item in chat_statements if item.transcript == transcript]


def print_cross_validation(folds, embedders, chat_statements):
    predictions, chat_predictions = defaultdict(list), defaultdict(list)
    for model, rows, statements in folds:
        for variant, labeller in get_labeller_variants(model, embedders).items():
            predictions[variant] += predict_labels(rows, labeller)
            chat_predictions[variant] += predict_chat_labels(statements, labeller)
    for variant, results in predictions.items():
        print(f"{variant}:\n{format_metrics(results)}")
        print(f"  chats: {format_chat_metrics(chat_predictions[variant], chat_statements)}")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    chat_statements = load_chat_statements(parser.parse_args().directory)
    teacher = load_real_embedder()
    words = load_vocabulary(teacher)
    word_vectors = teacher.embed_texts(words)
    embedders = [CachingEmbedder(teacher), CachingEmbedder(load_real_embedder(EmbedderKind.MULTILINGUAL))]
    fit = partial(
        fit_model,
        embedders=embedders,
        words=words,
        word_vectors=(word_vectors - word_vectors.mean(axis=0)) * TOPIC_SCALE,
        name_weights={embedder.name: fit_name_weights(embedder) for embedder in embedders},
    )
    rows, generated_rows = load_example_rows()
    write_model(fit(rows + generated_rows, chat_statements))
    print_cross_validation(generate_folds(rows, generated_rows, chat_statements, fit), embedders, chat_statements)


if __name__ == "__main__":
    main()
